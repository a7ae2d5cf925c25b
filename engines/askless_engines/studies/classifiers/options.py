"""Options of the `classifiers` study."""

from typing import Annotated, Literal

from pydantic import Field

from askless_engines.config.request import Seed
from askless_engines.data.instrument import MAX_ITEMS, Phrase
from askless_engines.frozen import Frozen
from askless_engines.studies.options import MAX_OUTCOMES, OutcomeValue
from askless_engines.supervised.specification import (
    LABELS,
    CutRule,
    MethodName,
    Selection,
    Validation,
)

MAX_PREDICTORS = 2 * MAX_ITEMS

PredictorNames = Annotated[tuple[Phrase, ...], Field(max_length=MAX_PREDICTORS)]


class ClassifiersOptions(Frozen):
    """Compare ways to predict an outcome, on people whom they were not fitted to."""

    kind: Literal["classifiers"] = "classifiers"
    outcome: Phrase | Annotated[tuple[Phrase, ...], Field(min_length=1, max_length=MAX_OUTCOMES)]
    """The column to predict, or several. Rows where it is blank are left out."""
    positive: OutcomeValue | None = None
    """The value that marks a case. By default 1, in a column that has only two values."""
    task: Literal["auto", "classification", "regression"] = "auto"
    """`auto` classifies an outcome with two values, and predicts the amount of one with many."""
    methods: tuple[MethodName, ...] | None = Field(None, min_length=1, max_length=len(LABELS))
    """The methods to compare; by default all that suit the data."""
    predictors: PredictorNames | None = None
    """Item ids and columns to predict from. By default the items alone or, in a table without
    items, every column but the outcomes."""
    covariates: PredictorNames = ()
    """Columns to predict from as well as the items, such as age or sex."""
    validation: Validation = Validation()
    """How people are held out for testing."""
    tune: bool = False
    """Choose each method's settings by further folds inside the training rows. Much slower."""
    selection: Selection | None = None
    """Keep only the best predictors, chosen inside the training rows."""
    standardize: PredictorNames | None = None
    """Predictors to turn into z scores; by default all that are not binary."""
    cut: CutRule = "own"
    """`own` lets each method decide in its usual way. `youden` gives each the cut that
    maximises sensitivity plus specificity in the training rows."""
    seed: Seed = 0
    """The same seed gives the same result."""
