"""Display text for the API's identifiers and values."""

import re
from collections.abc import Container, Iterator, Mapping
from functools import partial
from typing import Any

from markupsafe import Markup, escape

from askless.calibrations.schemas import CalibrationSummary, CalibrationView
from askless_engines.config.rule import Rule, Thresholds
from askless_engines.registry import get_capabilities
from askless_engines.report.formatting import format_limit
from askless_engines.runtime.targets import describe_targets
from askless_engines.supervised.specification import LABELS

ROLE_LABELS = {"clinic": "Clinician", "admin": "Administrator"}
STUDY_TITLES = {
    "simulation": "Test a calibration",
    "engines": "Compare the engines",
    "short_form": "Find a short form",
    "scales": "Check the scales",
    "item_analysis": "Check the items",
    "consistency": "Check consistency",
    "trees": "Compare trees for a rare outcome",
    "classifiers": "Compare classifiers",
}

_LABELS = {
    **{str(name): label for name, label in LABELS.items()},
    "auto": "Automatic",
    "curtailment": "Curtailment",
    "irt": "Item response theory (IRT)",
    "fixed": "Fixed order",
    "smote": "SMOTE",
    "k_fold": "K-fold",
    "cp": "Complexity parameter",
    "positive": "Value that marks a case",
    "negative": "Value that marks a non-case",
    "max_items": "Most items",
    "min_items": "Fewest items",
    "max_depth": "Greatest depth",
    "min_sensitivity": "Cases to find, at least",
    "mean_items": "Items on average",
    "theta_min": "Lowest trait level",
    "theta_max": "Highest trait level",
    "by": "Compare groups by",
    "group": "Compare groups by",
    "labels": "Band names",
    "selection.method": "Predictor selection",
    "selection.count": "Predictors to keep",
    "validation.scheme": "Validation scheme",
    # Fields that messages name, labelled like their controls on the other forms.
    "always_ask": "Items that every patient is asked",
    "max_miss_rate": "Missed cases, at most",
    "max_false_alarm_rate": "False alarms, at most",
    "bound_method": "If there are too few responses to show these limits",
    "finish_positives": "Give the full form after a positive result or an alert",
    "max_standard_error": "Standard error, at most",
    "min_variance_reduction": "Gain from one more item, at least",
    "min_items_per_scale": "Items from each scale, at least",
    "full_form_share": "Sessions that get the full form",
    "alert_values": "Answers that raise an alert",
    "reverse": "Reverse its score",
    "total_loinc": "LOINC code of its score",
    "max_missing": "Declined items allowed",
    "mapping": "How the file is read",
    "changes": "What the suggested reading changes",
    "columns": "The column of each item",
    "values": "What the file's codes mean",
    "missing": "What the file's codes mean",
    "keep": "Other columns to keep",
    "independent_rows": "No column: nobody has two rows",
    "encoding": "Text encoding",
    "skip_rows": "Rows to leave out",
    "pad_short_rows": "Read short rows as ending in blanks",
    "decimal": "Decimal mark",
    "subject_system": "Identifier system",
    "erase_unacknowledged_alerts": "Erase the unacknowledged alerts too",
    "url": "Address",
}
# Instructions to an API's caller, and the same action on a page.
_PAGE_PHRASES = {
    r"set `(allow_skipped_alerts|accept_unmet_bounds)`": "accept that risk on the Publish page",
    r"set (`\w+`) to true": r"tick \1",
    r"Set (`\w+`) to true": r"Tick \1",
    r"set (`\w+`) to false": r"untick \1",
    r"set (`independent_rows`)": r"choose \1",
    r"the mapping's (?=`)": "",
    r"The suggested `mapping`": "The suggested reading",
}
_LABELLED_VALUE_KEYS = ("engines", "methods", "method", "scheme", "model")


def format_label(name: str) -> str:
    """Return the label of a dotted field name. By default it is the last part, capitalized."""
    key = name.rpartition(".")[2]
    return _LABELS.get(name) or _LABELS.get(key) or key.replace("_", " ").capitalize()


def format_study_title(kind: str) -> str:
    return STUDY_TITLES.get(kind) or format_label(kind)


def format_calibration_name(calibration: CalibrationSummary) -> str:
    """Return the calibration's name, if it has one, then its instrument, targets and engine."""
    target, engine = describe_targets(calibration.targets), format_label(calibration.engine)
    return " · ".join(filter(None, (calibration.name, calibration.instrument, target, engine)))


def format_options(
    options: Mapping[str, Any], percent_names: Container[str], prefix: str = ""
) -> Iterator[tuple[str, str]]:
    """Yield the label and the formatted value of each option that is set."""
    for key, value in options.items():
        name = prefix + key
        if isinstance(value, Mapping):
            yield from format_options(value, percent_names, f"{name}.")
        elif key != "kind" and value not in (None, []):
            engine = name.split(".")[1:2] if name.startswith("options.") else []
            label = ": ".join(map(format_label, [*engine, name]))
            values = value if isinstance(value, list) else [value]
            format_value = (
                format_limit if name in percent_names else partial(_format_option_value, key)
            )
            yield label, ", ".join(map(format_value, values))


def _format_option_value(key: str, value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return format_label(value) if key in _LABELLED_VALUE_KEYS else str(value)


def format_stopping_rule(calibration: CalibrationView) -> str:
    stopping = calibration.stopping
    # These are requests. Only the verdict says whether the rule meets them.
    value_by_template = {
        "aiming to keep missed cases within {:.4g}%": _to_percentage(stopping.max_miss_rate),
        "false alarms within {:.4g}%": _to_percentage(stopping.max_false_alarm_rate),
        "at {:.4g}% certainty": _to_percentage(stopping.certainty),
        "aiming for {:g} items on average": stopping.mean_items,
        "aiming to find {:.4g}% of cases": _to_percentage(stopping.min_sensitivity),
        "at a standard error of {:g}": stopping.max_standard_error,
        "when no item would lower the variance by {:g}": stopping.min_variance_reduction,
    }
    clauses = [
        template.format(value) for template, value in value_by_template.items() if value is not None
    ]
    if _stops_only_when_certain(calibration):
        clauses = ["only when certain"]
    elif stopping.is_extrapolated:
        clauses.append("with extrapolated limits")
    clauses = clauses or ["when more items would add little"]
    limit_by_template = {
        "after at least {} items": stopping.min_items,
        "with at least {} from each scale": stopping.min_items_per_scale,
        "by item {}": stopping.max_items,
    }
    clauses += [template.format(limit) for template, limit in limit_by_template.items() if limit]
    description = ", ".join(clauses).capitalize()
    if stopping.finish_positives:
        description += ". Positives and alerts get the full form."
    return description


def _stops_only_when_certain(calibration: CalibrationView) -> bool:
    """Return whether no probability can settle a cutoff, whatever was requested."""
    if not get_capabilities(calibration.engine).needs_data:
        return True
    if calibration.rule is None or not calibration.target.cutoffs:
        return False
    return set(Rule.model_validate(calibration.rule).thresholds) == {Thresholds()}


def _to_percentage(proportion: float | None) -> float | None:
    return None if proportion is None else proportion * 100


def format_message(message: str) -> Markup:
    """Escape an API message, and replace each field name in backticks with its control's label."""
    for pattern, phrase in _PAGE_PHRASES.items():
        message = re.sub(pattern, phrase, message)
    parts = re.split(r"`([a-z_.]+)`", message)
    return Markup().join(
        Markup("<i>{}</i>").format(format_label(part)) if index % 2 else escape(part)
        for index, part in enumerate(parts)
    )
