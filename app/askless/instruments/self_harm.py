"""Detection of items about suicide or self-harm, by code or by wording."""

import re

from askless.instruments.wording import mentions_self_harm, normalize_text
from askless_engines.data.instrument import Instrument, Item, Option, list_translations

SELF_HARM_LOINC_CODES = frozenset(
    {"44260-8"}  # PHQ-9 item 9
    | {"93246-7", "93247-5", "93248-3", "93249-1", "93250-9", "93267-3", "93269-9"}  # C-SSRS
)

# The number of the item in well-known scales. Both are patterns over `normalize_text` output.
_ITEM_NUMBER_BY_SCALE = {
    r"phq(?: 9)?(?: ?a)?": "0?9",
    r"dpq": "090",  # the PHQ-9 in NHANES
    r"bdi(?: ?ii| 2)?": "0?9",
    r"epds": "10",
    r"madrs": "10",
    r"qids(?: ?sr)?(?: 16)?": "12",
    r"(?:ham ?d|hdrs)(?: 17)?": "0?3",
}
_TIME_POINT = r"(?: (?:t|v|w|wave|visit) \d+| pre| post| baseline)?"
_VARIABLE_NAME = re.compile(
    "|".join(
        rf"\b{scale}(?: ?(?:q|i|item))? {number}{_TIME_POINT}$"
        for scale, number in _ITEM_NUMBER_BY_SCALE.items()
    )
)


def find_self_harm_items(instrument: Instrument) -> list[Item]:
    """Return the items whose text, option labels, LOINC code or name refer to self-harm.

    A name such as `phq_9` is ignored if the item has unrelated wording and another item with the
    same name prefix has matching wording, because the form then has a nonstandard item order.
    """
    described_ids = {
        item.id for item in instrument.items if _is_described(item) or find_self_harm_options(item)
    }
    described_prefixes = set(map(_get_name_prefix, described_ids))

    def is_renumbered(item: Item) -> bool:
        return _has_wording(item) and _get_name_prefix(item.id) in described_prefixes

    return [
        item
        for item in instrument.items
        if item.id in described_ids or (_has_self_harm_name(item) and not is_renumbered(item))
    ]


def find_unalerted_self_harm_items(instrument: Instrument) -> list[str]:
    """Return the ids of the self-harm items that have no alert values."""
    return [item.id for item in find_self_harm_items(instrument) if not item.alert_values]


def is_self_harm_question(item: Item) -> bool:
    """Return whether the item itself refers to self-harm, regardless of its option labels."""
    return _is_described(item) or _has_self_harm_name(item)


def find_self_harm_options(item: Item) -> list[Option]:
    """Return the options whose label refers to self-harm."""
    return [
        option
        for option in item.options
        if any(map(mentions_self_harm, list_translations(option.label)))
    ]


def _is_described(item: Item) -> bool:
    names = (item.id, *item.aliases)
    has_code = not SELF_HARM_LOINC_CODES.isdisjoint((item.loinc, *names))
    return has_code or any(map(mentions_self_harm, (*list_translations(item.text), *names)))


def _has_self_harm_name(item: Item) -> bool:
    texts = [] if _has_wording(item) else list_translations(item.text)
    names = (item.id, *item.aliases, *texts)
    return any(_VARIABLE_NAME.search(normalize_text(name)) for name in names)


def _has_wording(item: Item) -> bool:
    """Return whether the text is a question, as opposed to the column name that a draft uses."""
    return any(len(text.split()) > 2 for text in list_translations(item.text))


def _get_name_prefix(item_id: str) -> str:
    return item_id.rstrip("0123456789").casefold()
