"""The definition of a questionnaire: its items, their options, its scores and its translations."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from math import gcd
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StrictInt,
    StringConstraints,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from askless_engines.core.errors import InputError
from askless_engines.frozen import Frozen, Omittable

MAX_ITEMS = 500
MAX_OPTIONS = 101
MAX_SCORES = 50
# The time and memory of exact probabilities are proportional to the range of the sum score, in
# steps of the largest unit that divides every option's score.
MAX_SCORE_SPAN = 5_000
MAX_SCORE_STEPS = 50_000
# Option scores have two decimals.
HUNDREDTHS = 100
# A score this close to a cutoff or a band equals it: a mean such as 7/3 has no exact decimal form.
SCORE_TOLERANCE = 1e-9
DEFAULT_SCORE_ID = "total"
_MAX_VALUE = 100_000
_MAX_NUMBER = 10**8
_MIN_MULTIPLIER = 1e-4
_MAX_DESCRIBED_ITEMS = 5
_MAX_WORDING_LENGTH = 120


def normalize_number(number: float) -> float:
    """Return a whole `number` as an int, so that 10.0 is stored and shown as 10."""
    return int(number) if number == int(number) else number


NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]*$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN, max_length=64)]
Language = Annotated[str, StringConstraints(pattern=r"^[a-z]{2,3}(-[A-Za-z0-9]{2,8}){0,2}$")]
Loinc = Annotated[str, StringConstraints(pattern=r"^(LA)?[0-9]{1,7}-[0-9]$")]
Phrase = Annotated[str, StringConstraints(min_length=1, max_length=4_000, pattern=r"^[^\x00]*$")]
Text = Phrase | Annotated[dict[Language, Phrase], Field(min_length=1, max_length=50)]
Value = Annotated[StrictInt, Field(ge=-_MAX_VALUE, le=_MAX_VALUE)]
Number = Annotated[
    float,
    Field(strict=True, ge=-_MAX_NUMBER, le=_MAX_NUMBER),
    AfterValidator(normalize_number),
    PlainSerializer(normalize_number, return_type=Any),
    WithJsonSchema({"type": "number", "minimum": -_MAX_NUMBER, "maximum": _MAX_NUMBER}),
]


def select_language(text: Text, language: str) -> str | None:
    """Return the language tag that `localize_text` uses, or None if `text` has no translations."""
    if isinstance(text, str):
        return None
    preferred_tags = (language, language.partition("-")[0], "en")
    return next((tag for tag in preferred_tags if tag in text), next(iter(text)))


def localize_text(text: Text, language: str = "en") -> str:
    """Return `text` in `language`, else in its base language, English or its first language."""
    return text if isinstance(text, str) else text[select_language(text, language) or ""]


def list_translations(text: Text) -> list[str]:
    return [text] if isinstance(text, str) else list(text.values())


class Option(Frozen):
    value: Value
    label: Text
    score: Omittable[Number] = None
    """What the option adds to a score, with at most two decimals. Default its value, reversed for
    a `reverse` item."""
    loinc: Loinc | None = None

    @field_validator("score")
    @classmethod
    def _validate_decimals(cls, score: float | None) -> float | None:
        if score is None:
            return None
        if abs(score - round(score, 2)) > SCORE_TOLERANCE or abs(score) > _MAX_VALUE:
            raise ValueError(
                f"An option's `score` may have two decimals and be up to {_MAX_VALUE:,} in size, "
                f"got {score}"
            )
        return normalize_number(round(score, 2))


class Condition(Frozen):
    """Holds once the earlier `item` is answered with one of `values`."""

    item: Name = Field(examples=["m1"])
    values: tuple[Value, ...] = Field(min_length=1, max_length=MAX_OPTIONS, examples=[[1]])


class Item(Frozen):
    id: Name = Field(examples=["m1"])
    text: Text = Field(examples=["I felt low"])
    options: tuple[Option, ...] = Field(
        min_length=2,
        max_length=MAX_OPTIONS,
        examples=[[{"value": 0, "label": "Never"}, {"value": 1, "label": "Often"}]],
    )
    reverse: bool = False
    """Scores lowest + highest - value."""
    scale: Phrase | None = None
    aliases: tuple[Phrase, ...] = Field((), max_length=20)
    """Other column names under which files hold this item."""
    scored: bool = True
    always_ask: bool = False
    alert_values: tuple[Value, ...] = Field((), max_length=MAX_OPTIONS)
    """Answers that raise an alert. An item with any counts as `always_ask`."""
    enable_when: Omittable[Condition] = None
    """The item is asked only if this holds. A disabled item adds its lowest score."""
    loinc: Loinc | None = None

    @property
    def values(self) -> tuple[int, ...]:
        return tuple(option.value for option in self.options)

    @property
    def scores(self) -> tuple[float, ...]:
        """What each option adds to a score. A whole number is an int."""
        values = self.values
        if not self.scored:
            return (0,) * len(values)
        reversal_sum = min(values) + max(values)
        defaults = (reversal_sum - value for value in values) if self.reverse else values
        return tuple(
            default if option.score is None else option.score
            for option, default in zip(self.options, defaults, strict=True)
        )

    def describe(self) -> str:
        """Return the item's wording and id, for a sentence. An id alone can read as the form's."""
        # In a message, backticks mark a field name.
        wording = " ".join(localize_text(self.text).replace("`", "'").split())
        if len(wording) > _MAX_WORDING_LENGTH:
            wording = f"{wording[: _MAX_WORDING_LENGTH - 1]}…"
        return self.id if wording == self.id else f"“{wording}” ({self.id})"

    @model_validator(mode="after")
    def _validate_values(self) -> Self:
        _require_unique(self.values, f"Item {self.id} has the option value")
        if unknown_values := sorted(set(self.alert_values) - set(self.values)):
            raise ValueError(
                f"Item {self.id} alerts on {unknown_values}, which its options do not offer"
            )
        return self


class Band(Frozen):
    """A level of severity: the scores from `min` up to the next band's."""

    min: Number = Field(examples=[5])
    label: Text = Field(examples=["Mild"])


class Score(Frozen):
    """A named score: the sum or mean of its items' scores, times `multiplier`, plus `offset`."""

    id: Name = Field(examples=["total"])
    title: Text | None = None
    items: tuple[Name, ...] | None = Field(None, min_length=1, max_length=MAX_ITEMS)
    """Item ids. Default every scored item."""
    method: Literal["sum", "mean"] = "sum"
    multiplier: Number = 1
    offset: Number = 0
    direction: Literal["high", "low"] = "high"
    """Which scores are worse. With `low`, a cutoff is reached at or below it."""
    max_missing: int = Field(0, ge=0, lt=MAX_ITEMS)
    """With up to this many declined items, a finished form reports a prorated score."""
    reliable_change: Number | None = None
    """The smallest difference between two scores that counts as a change."""
    loinc: Loinc | None = None
    bands: tuple[Band, ...] = Field((), max_length=20)
    """In ascending order of `min`."""

    def find_band(self, low: float, high: float) -> Band | None:
        """Return the band that holds every score from `low` to `high`, if there is one."""
        minimums = [band.min for band in self.bands]
        low_count = bisect_right(minimums, low + SCORE_TOLERANCE)
        high_count = bisect_right(minimums, high + SCORE_TOLERANCE)
        return self.bands[low_count - 1] if low_count == high_count > 0 else None

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        _require_unique(self.items or (), f"Score {self.id} has the item")
        if abs(self.multiplier) < _MIN_MULTIPLIER:
            raise ValueError(f"Score {self.id} has a `multiplier` of 0, or too close to it")
        if self.reliable_change is not None and self.reliable_change <= 0:
            raise ValueError(f"Score {self.id} needs a `reliable_change` above 0")
        minimums = [band.min for band in self.bands]
        if minimums != sorted(set(minimums)):
            raise ValueError(f"The bands of score {self.id} must have increasing `min`: {minimums}")
        return self


def _add_warnings_property(schema: dict[str, Any]) -> None:
    schema["properties"]["warnings"] = {
        "description": "What to check in an imported instrument. Ignored as input.",
        "type": "array",
        "items": {"type": "string"},
    }


class Instrument(Frozen):
    model_config = ConfigDict(json_schema_extra=_add_warnings_property)

    id: Name = Field(examples=["mood1"])
    title: Text = Field(examples=["Mood check"])
    instructions: Text | None = None
    items: tuple[Item, ...] = Field(min_length=1, max_length=MAX_ITEMS)
    scores: tuple[Score, ...] = Field((), max_length=MAX_SCORES, exclude_if=lambda each: not each)
    """Default one, `total`: the sum of all scored items."""
    replaces: Name | None = None
    """The instrument that this one is an edit of. Item ids link the two."""
    notice: Text | None = None
    """Copyright and terms of use, shown with the items."""
    loinc: Loinc | None = None
    total_loinc: Loinc | None = None

    @property
    def item_ids(self) -> tuple[str, ...]:
        return tuple(item.id for item in self.items)

    @property
    def always_ask(self) -> tuple[str, ...]:
        return tuple(item.id for item in self.items if item.always_ask or item.alert_values)

    @property
    def alerting_item_ids(self) -> tuple[str, ...]:
        return tuple(item.id for item in self.items if item.alert_values)

    @property
    def resolved_scores(self) -> tuple[Score, ...]:
        """`scores`, or else the default one, each with its `items`.

        The plain sum of all scored items has `total_loinc`, unless it has a code of its own.
        """
        return tuple(map(self._resolve_score, self.scores or (_DEFAULT_SCORE,)))

    def get_score(self, score_id: str | None = None) -> Score:
        """Return the resolved score `score_id`, by default the first, or raise `unknown_score`."""
        scores = self.scores or (_DEFAULT_SCORE,)
        for score in scores:
            if score_id in (None, score.id):
                return self._resolve_score(score)
        raise InputError(
            "unknown_score",
            f"Instrument {self.id} has no score {score_id!r}. "
            f"Use one of: {', '.join(score.id for score in scores)}.",
        )

    def get_item_index(self, item_id: str) -> int:
        """Return the index of `item_id` in `items`, or raise `unknown_item`."""
        for index, item in enumerate(self.items):
            if item.id == item_id:
                return index
        raise InputError("unknown_item", f"Instrument {self.id} has no item {item_id!r}.")

    def describe_items(self, item_ids: Sequence[str]) -> str:
        """Describe the first few of `item_ids` for a sentence, and count the rest."""
        indices = map(self.get_item_index, item_ids[:_MAX_DESCRIBED_ITEMS])
        text = ", ".join(self.items[index].describe() for index in indices)
        omitted_count = len(item_ids) - _MAX_DESCRIBED_ITEMS
        return f"{text} and {omitted_count} more" if omitted_count > 0 else text

    def _resolve_score(self, score: Score) -> Score:
        scored_ids = tuple(item.id for item in self.items if item.scored)
        item_ids = score.items or scored_ids
        is_plain_sum = (score.method, score.multiplier, score.offset) == ("sum", 1, 0)
        is_total = is_plain_sum and len(item_ids) == len(scored_ids)
        loinc = score.loinc or (self.total_loinc if is_total else None)
        return score.model_copy(update={"items": item_ids, "loinc": loinc})

    @model_validator(mode="before")
    @classmethod
    def _drop_warnings(cls, data: object) -> object:
        """Accept an importer's reply as an instrument. Its `warnings` are not stored."""
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if key != "warnings"}
        return data

    @model_validator(mode="after")
    def _validate_items(self) -> Self:
        _require_unique((item.id.lower() for item in self.items), "The instrument has the item id")
        span = sum(max(item.scores) - min(item.scores) for item in self.items)
        if span > MAX_SCORE_SPAN:
            raise ValueError(f"The sum score spans {span} points; the limit is {MAX_SCORE_SPAN}")
        unit = compute_score_unit(self.items)
        if (step_count := round(span * HUNDREDTHS / unit)) > MAX_SCORE_STEPS:
            raise ValueError(
                f"The sum score spans {step_count:,} steps of {unit / HUNDREDTHS:g}; the limit is "
                f"{MAX_SCORE_STEPS:,}. Give the options' scores fewer decimals"
            )
        return self

    @model_validator(mode="after")
    def _validate_conditions(self) -> Self:
        earlier_items: dict[str, Item] = {}
        for item in self.items:
            if (condition := item.enable_when) is not None:
                prefix = f"The `enable_when` of item {item.id} names"
                if condition.item not in earlier_items:
                    raise ValueError(f"{prefix} {condition.item}, which is not an earlier item")
                if unknown := set(condition.values) - set(earlier_items[condition.item].values):
                    raise ValueError(
                        f"{prefix} {sorted(unknown)}, which item {condition.item} does not offer"
                    )
            earlier_items[item.id] = item
        return self

    @model_validator(mode="after")
    def _validate_scores(self) -> Self:
        _require_unique((score.id.lower() for score in self.scores), "The instrument has the score")
        scored_ids = {item.id for item in self.items if item.scored}
        for score in self.scores:
            for item_id in score.items or ():
                if item_id not in scored_ids:
                    raise ValueError(f"Score {score.id} names {item_id}, which is no scored item")
            if score.max_missing >= (item_count := len(score.items or scored_ids)):
                raise ValueError(
                    f"Score {score.id} has {item_count} items, and needs more than its "
                    f"`max_missing` of {score.max_missing}"
                )
        return self


def compute_score_unit(items: Iterable[Item]) -> int:
    """Compute the largest divisor of one point, in hundredths, that divides each option's score."""
    return gcd(HUNDREDTHS, *(round(score * HUNDREDTHS) for item in items for score in item.scores))


# The instrument of a plain table: a null object, so that callers need no special case.
EMPTY_INSTRUMENT = Instrument.model_construct(id="", title="", items=())


def _require_unique(values: Iterable[Hashable], message_prefix: str) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"{message_prefix} {value} more than once")


_DEFAULT_SCORE = Score(id=DEFAULT_SCORE_ID)
