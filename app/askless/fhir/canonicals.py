"""The id and the canonical URL of a screener's Questionnaire."""

from askless.core.secrets import compute_digest


def format_questionnaire_id(screener: str) -> str:
    """Return a FHIR id, which has no underscores. A digest distinguishes `a_b` from `a-b`."""
    if "_" not in screener:
        return screener
    return f"{screener.replace('_', '-')[:55]}.{compute_digest(screener)[:8]}"


def format_canonical(base: str, screener: str) -> str:
    return f"{base}/Questionnaire/{format_questionnaire_id(screener)}"
