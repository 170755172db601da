"""What makes a wrapper a drop-in replacement for the classifier inside it."""

from abc import abstractmethod
from collections.abc import Callable
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from cfguard.features.workers import staying_on_this_worker
from cfguard.retraining.weights import fit_clone, routing_is_on

_PREDICTIONS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class Wrapper(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Hands every prediction to `estimator_`, untouched."""

    estimator: Any
    estimator_: Any

    # `fit` names sample_weight so that outer estimators offer it while routing is off. With routing
    # on, the wrapped estimator's own request decides.
    __metadata_request__fit: ClassVar = {"sample_weight": UNUSED, "as_of": True}

    @abstractmethod
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, as_of: Any = None, **params: Any
    ) -> Self:
        """Fit the wrapped estimator, and end with `_adopt`."""

    def _fit_plain(self, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]) -> Any:
        """Fit a clone of the wrapped estimator, exactly as the user would have."""
        return fit_clone(self.estimator, X, y, self._fit_params(sample_weight, params))

    def _fit_params(self, sample_weight: Any, params: dict[str, Any]) -> dict[str, Any]:
        if sample_weight is not None:
            params = {**params, "sample_weight": sample_weight}
        return self._routed("fit", params)

    def _routed(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if params and routing_is_on():
            return dict(process_routing(self, method, **params)["estimator"][method])
        return params

    def _adopt(self, fitted: Any, y: Any) -> None:
        self.classes_ = fitted.classes_ if hasattr(fitted, "classes_") else np.unique(y)
        self.estimator_ = fitted

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen at fit."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns seen at fit, where they were all strings."""
        return self.estimator_.feature_names_in_

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """Return the fitted estimator's decisions. The ledger is never opened."""
        return self._call("predict", X, params)

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        """Return the fitted estimator's class probabilities."""
        return self._call("predict_proba", X, params)

    @available_if(_inner_has("predict_log_proba"))
    def predict_log_proba(self, X: Any, **params: Any) -> np.ndarray:
        """Return the logarithms of the fitted estimator's class probabilities."""
        return self._call("predict_log_proba", X, params)

    @available_if(_inner_has("decision_function"))
    def decision_function(self, X: Any, **params: Any) -> np.ndarray:
        """Return the fitted estimator's scores."""
        return self._call("decision_function", X, params)

    @staying_on_this_worker()
    def _call(self, method: str, X: Any, params: dict[str, Any]) -> np.ndarray:
        check_is_fitted(self)
        return getattr(self.estimator_, method)(X, **self._routed(method, params))

    def get_metadata_routing(self) -> MetadataRouter:
        """Route the metadata of `fit` and of each prediction to the wrapped estimator."""
        mapping = MethodMapping()
        for method in ("fit", *_PREDICTIONS):
            mapping.add(caller=method, callee=method)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator)
            tags.input_tags = deepcopy(inner.input_tags)
            tags.non_deterministic = inner.non_deterministic
            if inner.classifier_tags is not None:
                tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
                tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
        return tags
