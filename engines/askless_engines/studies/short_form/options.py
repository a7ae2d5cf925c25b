"""Options of the `short_form` study."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from askless_engines.config.request import Seed
from askless_engines.data.instrument import MAX_ITEMS, Name, Phrase
from askless_engines.frozen import Frozen
from askless_engines.studies.options import OutcomeValue

MAX_CLUSTERS = 30

Prevalence = Annotated[float, Field(gt=0, lt=1)]
Sensitivity = Annotated[float, Field(gt=0, le=1)]


class ShortFormOptions(Frozen):
    """Find a few items whose sum tells cases from non-cases, and test it on other people."""

    kind: Literal["short_form"] = "short_form"
    outcome: Phrase
    """The column that says who is a case. Rows where it is blank are left out."""
    positive: OutcomeValue | None = None
    """The value that marks a case. By default 1, in a column that has only two values."""
    negative: OutcomeValue | None = None
    """When there are more than two groups, the one to tell cases from; by default all others."""
    items: tuple[Name, ...] | None = Field(None, min_length=2, max_length=MAX_ITEMS)
    """The items to choose from; by default every scored item."""
    max_items: int | None = Field(None, ge=1, le=MAX_ITEMS)
    """The most items to score. Items that are always asked come on top."""
    tolerance: float = Field(0.005, ge=0, le=0.2)
    """Take the shortest form whose training AUC is within this much of the best."""
    clusters: int | None = Field(None, ge=1, le=MAX_CLUSTERS)
    """How many groups of similar items to form; by default as many as the answers show."""
    resamples: int = Field(200, ge=10, le=1_000)
    """Bootstrap samples behind each clustering and each ranking."""
    folds: int = Field(5, ge=2, le=10)
    """People are split into this many parts. Each is tested on a form chosen from the others."""
    min_sensitivity: Sensitivity | None = None
    """Set the cutoff to find this share of cases; by default it maximises sensitivity plus
    specificity."""
    rival_items: tuple[Name, ...] | None = Field(None, min_length=1, max_length=MAX_ITEMS)
    """The items of another form to test the short form against."""
    rival_column: Phrase | None = None
    """Or the column that holds another questionnaire's score."""
    prevalences: tuple[Prevalence, ...] = Field((0.05, 0.2), max_length=10)
    """Shares of cases for which to work out referrals, besides the dataset's own."""
    sensitivities: tuple[Sensitivity, ...] = Field((0.5, 0.8, 0.9), max_length=10)
    """Sensitivities for which to work out referrals, besides the recommended cutoff's."""
    seed: Seed = 0
    """The same seed gives the same result."""

    @model_validator(mode="after")
    def _validate_rival(self) -> Self:
        if self.rival_items and self.rival_column:
            raise ValueError(
                "Give either `rival_items` or `rival_column`, not both: "
                f"got {list(self.rival_items)} and {self.rival_column!r}"
            )
        return self
