"""The supervised methods by name, and the options for fitting and validating them.

This module does not import scikit-learn, so that validating a study's options stays fast.
"""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from askless_engines.frozen import Frozen

MethodName = Literal[
    "random",
    "majority",
    "sum_score",
    "irt_score",
    "logistic",
    "relaxed_lasso",
    "forest",
    "balanced_forest",
    "boosting",
    "svc",
    "sgd",
    "knn",
    "tree",
    "tree_balanced",
    "tree_overweighted",
    "tree_smote",
    "lscat",
]

LABELS: dict[MethodName, str] = {
    "random": "Random guess",
    "majority": "Commonest outcome",
    "sum_score": "Sum score",
    "irt_score": "IRT score",
    "logistic": "Logistic regression",
    "relaxed_lasso": "Relaxed lasso",
    "forest": "Random forest",
    "balanced_forest": "Balanced random forest",
    "boosting": "Boosted trees",
    "svc": "Support vector machine",
    "sgd": "Stochastic gradient descent",
    "knn": "Nearest neighbours",
    "tree": "Tree",
    "tree_balanced": "Balanced tree",
    "tree_overweighted": "Over-weighted tree",
    "tree_smote": "SMOTE tree",
    "lscat": "Latent classes (LSCAT)",
}
REGRESSION_LABELS: dict[MethodName, str] = LABELS | {
    "majority": "Mean outcome",
    "logistic": "Linear regression",
}

# Reference methods that ignore all predictors.
BASELINES: frozenset[MethodName] = frozenset({"random", "majority"})
# Methods that model an instrument's items, and ignore other predictors.
ITEMS_ONLY: frozenset[MethodName] = frozenset({"sum_score", "irt_score", "lscat"})
# Methods with no variant for a continuous outcome.
CLASSES_ONLY: frozenset[MethodName] = frozenset(
    {"random", "balanced_forest", "tree_balanced", "tree_overweighted", "tree_smote", "lscat"}
)

CutRule = Literal["own", "youden"]


class Selection(Frozen):
    """How predictors are selected, using only the training rows."""

    method: Literal["filter", "wrapper"]
    """`filter` keeps the predictors most correlated with the outcome. `wrapper` tries them in that
    order, and keeps each one that improves the method's own predictions."""
    count: int = Field(10, ge=1, le=500)
    """The maximum number of predictors to keep."""


class Validation(Frozen):
    """How rows are held out for testing."""

    scheme: Literal["k_fold", "holdout", "leave_one_out"] = "k_fold"
    """`k_fold` tests every respondent, one fold at a time. `holdout` tests one subset.
    `leave_one_out` tests one respondent at a time, and suits very small samples."""
    folds: int = Field(5, ge=2, le=20)
    """For `k_fold`: the number of folds."""
    test_share: float = Field(0.2, ge=0.05, le=0.8)
    """For `holdout`: the proportion of respondents tested."""


@dataclass(frozen=True)
class ModelSpecification:
    """A method, with its preprocessing, feature selection and tuning.

    Attributes:
        method: The method to fit.
        predictors: Item ids and names of kept columns.
        standardize: The predictors to standardize. None means all that are not binary.
        cut: `own` uses the method's decision rule, or the Youden cut if it has none.
        balance: Whether to weight both classes equally, for methods that leave this open.
        tree_count: The number of trees in a forest.
        tune: Whether to search the method's hyperparameter grid.
        selection: How to select predictors. None keeps all.
        seed: Determines the inner folds and every random draw.
    """

    method: MethodName
    predictors: tuple[str, ...]
    standardize: tuple[str, ...] | None = None
    cut: CutRule = "own"
    balance: bool = True
    tree_count: int = 100
    tune: bool = False
    selection: Selection | None = None
    seed: int = 0
