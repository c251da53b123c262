"""scikit-learn's logistic regression, whose penalty has another name from version 1.10."""

from typing import Any

from sklearn.linear_model import LogisticRegression


def logistic_regression(inverse_penalty: float, **settings: Any) -> Any:
    if "alpha" in LogisticRegression().get_params():
        return LogisticRegression(alpha=1 / inverse_penalty, **settings)
    return LogisticRegression(C=inverse_penalty, **settings)
