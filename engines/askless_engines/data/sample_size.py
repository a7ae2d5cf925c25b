"""The minimum sample size for calibration."""

from askless_engines.core.errors import InputError

MIN_ROWS = 50


def require_row_count(count: int, description: str, minimum: int = MIN_ROWS) -> None:
    """Raise `too_few_rows` if `count` is below `minimum`. `description` names what is counted."""
    if count < minimum:
        raise InputError(
            "too_few_rows",
            f"Calibrating takes at least {minimum} {description}, and the dataset has {count}. "
            "Add responses, or use the `fixed` engine, which needs none.",
        )
