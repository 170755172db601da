"""What makes a wrapper a drop-in replacement for the classifier inside it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class Wrapper(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Hands every prediction to `estimator_`, untouched."""

    estimator: Any
    estimator_: Any

    def _fit_plain(self, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]) -> Any:
        """Fit a clone of the wrapped estimator, exactly as the user would have."""
        if sample_weight is not None:
            params = {**params, "sample_weight": sample_weight}
        return clone(self.estimator).fit(X, y, **params)

    def _adopt(self, fitted: Any, y: Any) -> None:
        self.estimator_ = fitted
        self.classes_ = fitted.classes_ if hasattr(fitted, "classes_") else np.unique(y)

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.estimator_.predict(X)

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    @available_if(_inner_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.estimator_.decision_function(X)
