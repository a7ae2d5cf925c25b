"""The result of the `item_analysis` study."""

from askless_engines.frozen import Frozen
from askless_engines.latent.item_response import ItemFlag, ModelName


class ItemFit(Frozen):
    """An item's parameters and S-X2 test. The test is None if it has no degrees of freedom."""

    item: str
    a: float
    b: list[float]
    """One for each boundary between the scores that were observed."""
    warning: ItemFlag | None
    s_x2: float | None = None
    degrees_of_freedom: int | None = None
    p_value: float | None = None
    adjusted_p_value: float | None = None
    rmsea: float | None = None
    flagged: bool = False


class ItemPair(Frozen):
    """The correlation of two items' residuals."""

    items: tuple[str, str]
    q3: float
    flagged: bool


class ItemDif(Frozen):
    """The test of whether group explains an item's answers beyond theta."""

    item: str
    chi_square: float
    degrees_of_freedom: int
    p_value: float
    adjusted_p_value: float
    uniform_p_value: float
    nonuniform_p_value: float
    effect_size: float
    """The gain in McFadden's pseudo R squared."""
    score_differences: dict[str, float]
    """By group: the expected item score minus that of the largest group, at equal theta."""
    flagged: bool
    meaningful: bool
    """Whether it is flagged and its effect size is large enough to matter."""


class ItemAnalysisResult(Frozen):
    model: ModelName
    respondents: int
    complete_respondents: int
    """S-X2 uses only these, who answered every item."""
    rows_left_out: int
    constant_items: list[str]
    item_fit: list[ItemFit]
    mean_q3: float | None
    local_dependence: list[ItemPair]
    """In descending order of Q3."""
    groups: dict[str, int]
    """The size of each group that was compared, largest first."""
    small_groups: list[str]
    dif: list[ItemDif]
    """Empty without a `group`. It omits an item that fewer than two groups answered."""
