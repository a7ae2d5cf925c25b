"""The question to ask about each convention that a parameter file does not state."""

from typing import NamedTuple

from askless.calibrations.published.table import ConventionName


class Question(NamedTuple):
    text: str
    hint: str
    choices: dict[str, str]
    """The label of each value."""


QUESTIONS: dict[ConventionName, Question] = {
    "model": Question(
        "Which model are the parameters for?",
        "PROMIS banks are graded.",
        {"graded": "Graded response", "partial_credit": "Generalised partial credit"},
    ),
    "form": Question(
        "Are the numbers after the slope thresholds or intercepts?",
        "Partial credit intercepts are read as cumulative, as mirt writes them.",
        {
            "threshold": "Thresholds or steps, as in a (theta - b)",
            "intercept": "Intercepts, as in a theta + d",
        },
    ),
    "scaling": Question(
        "Does the model's formula have the constant 1.7?",
        "PROMIS and mirt have none. The wrong answer distorts every T-score.",
        {"logistic": "No, the logistic metric", "normal": "Yes, the normal metric"},
    ),
}
