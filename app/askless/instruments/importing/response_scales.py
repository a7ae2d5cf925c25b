"""The order of common answer labels, which a file of responses does not state."""

from collections.abc import Collection

from askless.tabular.text import normalize_key

# Each lists its labels in ascending order, valued from 0.
_RESPONSE_SCALES = (
    ("No", "Yes"),
    ("False", "True"),
    ("Not at all", "Several days", "More than half the days", "Nearly every day"),
    ("Not difficult at all", "Somewhat difficult", "Very difficult", "Extremely difficult"),
    ("Never", "Sometimes", "Often", "Always"),
    ("Never", "Sometimes", "Often", "Almost always"),
    ("Never", "Rarely", "Sometimes", "Often", "Always"),
    ("Never", "Rarely", "Sometimes", "Often", "Very often"),
    ("Never", "Almost never", "Sometimes", "Fairly often", "Very often"),
    ("None", "Mild", "Moderate", "Severe"),
    ("None", "Mild", "Moderate", "Severe", "Very severe"),
    ("Not at all", "A little bit", "Moderately", "Quite a bit", "Extremely"),
    ("Strongly disagree", "Disagree", "Agree", "Strongly agree"),
    ("Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"),
    ("Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"),
    (
        "None of the time",
        "A little of the time",
        "Some of the time",
        "Most of the time",
        "All of the time",
    ),
)


def find_response_scale(labels: Collection[str]) -> tuple[str, ...] | None:
    """Return the first known scale that contains all of `labels`."""
    keys = set(map(normalize_key, labels))
    return next(
        (scale for scale in _RESPONSE_SCALES if keys <= set(map(normalize_key, scale))), None
    )
