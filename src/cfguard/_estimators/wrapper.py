"""What makes a wrapper a drop-in replacement for the classifier inside it."""

import warnings
from collections.abc import Callable
from copy import copy, deepcopy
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

from cfguard._models.fingerprint import fingerprint
from cfguard._models.fitting import Training, fresh_copy, routing_is_on
from cfguard._models.model import Model, classes_of, in_fitted_order
from cfguard._models.nesting import OwnWrapper
from cfguard._models.parts import Threshold
from cfguard._models.thawing import is_frozen
from cfguard._tables.labels import favorable_index
from cfguard._tables.schema import Schema
from cfguard._types import Table
from cfguard._validation import as_share
from cfguard._values import as_python
from cfguard._version import __version__
from cfguard._workers import staying_on_this_worker

_PREDICTIONS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


_NOT_FITTED = (
    "This %(name)s is not fitted yet. Call fit, from which it learns the columns and their ranges. "
    "To keep a fitted model as it is, write %(name)s(FrozenEstimator(model), ...).fit(X, y)."
)


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class VersionMismatchWarning(UserWarning):
    """A fitted model was saved by another version of cfguard than the one that loads it.

    Examples
    --------
    To refuse such a model, where it would otherwise load with a warning:

    >>> import pickle
    >>> import warnings
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import RecourseClassifier, VersionMismatchWarning
    >>> saved = pickle.dumps(RecourseClassifier(LogisticRegression()).fit([[0], [1]], [0, 1]))
    >>> with warnings.catch_warnings(action="error", category=VersionMismatchWarning):
    ...     model = pickle.loads(saved)
    """


class Wrapper(OwnWrapper, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Hands every prediction to `estimator_`, and applies `threshold` if there is one."""

    # `fit` names sample_weight so that outer estimators offer it while routing is off. With routing
    # on, the wrapped estimator's own request decides.
    __metadata_request__fit: ClassVar = {"sample_weight": UNUSED, "as_of": True}

    def _training(self, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]) -> Training:
        """Check the threshold, and gather what the wrapped estimator is fitted from."""
        if self._threshold() and not hasattr(self.estimator, "predict_proba"):
            raise TypeError(
                f"threshold is a probability, but a {type(self.estimator).__name__} has no "
                "predict_proba. Wrap it in a CalibratedClassifierCV, or leave threshold at None."
            )
        if sample_weight is not None:
            params = {**params, "sample_weight": sample_weight}
        return Training(self.estimator, X, y, self._routed("fit", params))

    def _fit_plain(self, training: Training, schema: Schema | None) -> Model:
        """Fit a copy of the wrapped estimator, exactly as the user would have."""
        fitted = training.fit()
        if schema is not None and is_frozen(fitted):
            schema = in_fitted_order(schema, fitted)
        classes = classes_of(fitted)
        classes = np.unique(training.labels) if classes is None else classes
        if self.favorable_label is not None:
            favorable_index(classes, self.favorable_label)
        return Model(fitted, schema, classes, self._threshold())

    def _adopt(self, model: Model) -> None:
        self.estimator_ = model.estimator
        self.classes_ = np.asarray(model.classes)
        self.schema_ = model.schema
        self.cfguard_version_ = __version__
        self._fingerprint = fingerprint(model.estimator)

    def _model(self) -> Model:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check first gathers all tags
            check_is_fitted(self, msg=_NOT_FITTED)
        return Model(self.estimator_, self.schema_, self.classes_, self._threshold())

    def _threshold(self) -> Threshold | None:
        if self.threshold is None:
            return None
        if self.favorable_label is None:
            raise ValueError(
                "threshold is the least probability of the favorable outcome that is accepted, so "
                "it needs favorable_label. That is not guessed, because 1 often means 'defaulted'."
            )
        return Threshold(as_python(self.favorable_label), as_share(self.threshold, "threshold"))

    def _routed(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if params and routing_is_on():
            return dict(process_routing(self, method, **params)["estimator"][method])
        return params

    @property
    def fingerprint_(self) -> str:
        """A hash of `estimator_` and `threshold`, recorded with each commitment and each return."""
        own, threshold = self._fingerprint, self._threshold()
        return own if threshold is None else fingerprint([own, *threshold])

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen at fit."""
        return len(self.schema_.columns) if self.schema_ else self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns seen at fit, where they were all strings."""
        if not (self.schema_ and all(isinstance(name, str) for name in self.schema_.columns)):
            raise AttributeError("X had no column names at fit.")
        return np.array(list(self.schema_.columns), dtype=object)

    @staying_on_this_worker()
    def predict(self, X: Table, **params: Any) -> np.ndarray:
        """Return the fitted estimator's decisions, at `threshold`. The ledger is never opened.

        Parameters
        ----------
        X : table
            Rows with the columns seen at fit.
        **params
            Passed to the wrapped estimator.
        """
        if self.threshold is None:
            return self._call("predict", X, params)
        return self._model().predict(X, **self._routed("predict_proba", params))

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: Table, **params: Any) -> np.ndarray:
        """Return the fitted estimator's class probabilities.

        Parameters
        ----------
        X : table
            Rows with the columns seen at fit.
        **params
            Passed to the wrapped estimator.
        """
        return self._call("predict_proba", X, params)

    @available_if(_inner_has("predict_log_proba"))
    def predict_log_proba(self, X: Table, **params: Any) -> np.ndarray:
        """Return the logarithms of the fitted estimator's class probabilities.

        Parameters
        ----------
        X : table
            Rows with the columns seen at fit.
        **params
            Passed to the wrapped estimator.
        """
        return self._call("predict_log_proba", X, params)

    @available_if(_inner_has("decision_function"))
    def decision_function(self, X: Table, **params: Any) -> np.ndarray:
        """Return the fitted estimator's scores.

        Parameters
        ----------
        X : table
            Rows with the columns seen at fit.
        **params
            Passed to the wrapped estimator.
        """
        return self._call("decision_function", X, params)

    @staying_on_this_worker()
    def _call(self, method: str, X: Any, params: dict[str, Any]) -> np.ndarray:
        return self._model().call(method, X, **self._routed(method, params))

    def get_metadata_routing(self) -> MetadataRouter:
        """Route the metadata of `fit` and of each prediction to the wrapped estimator.

        Examples
        --------
        >>> from sklearn.linear_model import LogisticRegression
        >>> from cfguard import RecourseClassifier
        >>> router = RecourseClassifier(LogisticRegression()).get_metadata_routing()
        >>> type(router).__name__
        'MetadataRouter'
        """
        mapping = MethodMapping()
        for method in ("fit", *_PREDICTIONS):
            mapping.add(caller=method, callee=method)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (saved := state.get("cfguard_version_", __version__)) != __version__:
            warnings.warn(
                f"This {type(self).__name__} was fitted by cfguard {saved}, and this is "
                f"{__version__}. It may fail or give wrong results. Load it under {saved}, save "
                "its estimator_, and wrap that again.",
                VersionMismatchWarning,
                stacklevel=2,
            )
        super().__setstate__(state)

    def __sklearn_clone__(self) -> Self:
        shell = copy(self)
        shell.estimator = None
        twin = super(Wrapper, shell).__sklearn_clone__()
        twin.estimator = fresh_copy(self.estimator)
        return twin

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
