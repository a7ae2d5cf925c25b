"""The interactive session of `askless try`.

Questions go to standard error, and the result to standard output.
"""

import sys
from contextlib import suppress
from typing import Any

from askless.calibrations.loaded import LoadedCalibration
from askless.calibrations.wording import choose_language
from askless.cli.terminal import print_bullet, print_stderr, print_stdout
from askless.core.caller import COMMAND_LINE
from askless.core.clock import get_current_time
from askless.instruments.translations.texts import list_complete_languages
from askless.languages.tags import match_language
from askless.sessions.decisions import build_decision_view
from askless.sessions.models import ReviewReason, Session, StoredResponse
from askless.sessions.schemas import SessionDecision, SessionResult
from askless.sessions.state import apply_responses, compute_review_reasons, withdraw_responses
from askless.sessions.wording import (
    RESULT_LABELS,
    REVIEW_REASON_TEXTS,
    describe_cutoffs,
    explain_target,
    format_result,
    list_score_facts,
)
from askless.sites.service import DEFAULT_HELP
from askless_engines.data.instrument import Item, localize_text
from askless_engines.report.formatting import format_cell
from askless_engines.runtime.calibration import Calibration, find_skippable_alerts

_DECLINE_KEY, _BACK_KEY, _QUIT_KEY = "d", "b", "q"
_KEY_INSTRUCTIONS = (
    f"Type an answer's number, {_DECLINE_KEY} to decline, {_BACK_KEY} to go back "
    f"or {_QUIT_KEY} to quit."
)


class InMemorySession:
    """A session that is never stored. It follows the same rules as a stored one."""

    def __init__(self, calibration: Calibration, language: str) -> None:
        self.screener = LoadedCalibration("", calibration)
        shown_language = choose_language(language, list_complete_languages(calibration.instrument))
        self.state = Session(
            id="",
            site="",
            screener="",
            calibration_id="",
            language=shown_language,
            requested_language=language,
            first_step=self.screener.compute_step({}),
            created_at=get_current_time(),
            active_at=get_current_time(),
            expires_at=get_current_time(),
        )

    @property
    def pending_item(self) -> Item | None:
        item_id = self.state.pending_item
        return self.screener.items[item_id] if item_id else None

    @property
    def review_reasons(self) -> list[ReviewReason]:
        return compute_review_reasons(self.state, self.screener)

    @property
    def alerts(self) -> list[StoredResponse]:
        """The alerting responses, including withdrawn ones."""
        return list(filter(self.is_alerting, self.state.response_history))

    @property
    def help_text(self) -> str | None:
        return localize_text(DEFAULT_HELP, self.state.help_language) if self.alerts else None

    @property
    def decision(self) -> SessionDecision | None:
        return build_decision_view(self.state, self.screener)

    def is_alerting(self, response: StoredResponse) -> bool:
        return bool(self.screener.select_alerting([(response["item"], response["value"])]))

    def submit_answer(self, item: Item, value: int | None) -> StoredResponse:
        apply_responses(
            self.state, self.screener, {item.id: value}, COMMAND_LINE.id, get_current_time()
        )
        return self.state.responses[-1]

    def withdraw_last_answer(self) -> None:
        withdraw_responses(self.state, self.state.responses[-1]["item"], get_current_time())

    def end_session(self) -> None:
        """Expire the session if it has not completed."""
        if self.state.status == "in_progress":
            self.state.status = "expired"

    def to_json(self) -> dict[str, Any]:
        """Return the session with the API's field names."""
        return {
            "needs_review": bool(self.review_reasons),
            "review_reasons": self.review_reasons,
            "alerts": [
                {
                    "item": alert["item"],
                    "value": alert["value"],
                    "withdrawn": bool(alert["withdrawn_at"]),
                }
                for alert in self.alerts
            ],
            "status": self.state.status,
            "responses": [
                {"item": item_id, "value": value} for item_id, value in self.state.values.items()
            ],
            "help": self.help_text,
            "decision": self.decision.model_dump(mode="json") if self.decision else None,
        }


def run_interview(session: InMemorySession) -> None:
    """Prompt for items until the session completes or the user quits.

    It returns normally on Ctrl-C and end of input, so that any alert is still reported.
    """
    _print_introduction(session)
    with suppress(EOFError, KeyboardInterrupt):
        while item := session.pending_item:
            _print_item(item, len(session.state.responses) + 1, session.state.language)
            _read_answer(session, item)
    session.end_session()
    print_stderr()


def print_result(session: InMemorySession) -> None:
    """Print the reasons for review, then the decision, then the help text after an alert."""
    if session.review_reasons:
        print_stdout("Needs review", "bold red")
        for reason in session.review_reasons:
            print_bullet(REVIEW_REASON_TEXTS[reason])
        for alert in session.alerts:
            print_bullet(_describe_alert(session, alert))
        print_stdout()
    _print_decision(session)
    # If the last response was alerting, the help text has just been printed.
    if session.help_text and not session.is_alerting(session.state.response_history[-1]):
        print_stdout()
        print_stdout(session.help_text, "bold")


def _print_introduction(session: InMemorySession) -> None:
    instrument, language = session.screener.instrument, session.state.language
    print_stderr(localize_text(instrument.title, language), "bold")
    if instrument.notice:
        print_stderr(localize_text(instrument.notice, language), "dim")
    print_stderr(f"This is a trial: nothing is stored, and nobody is told. {_KEY_INSTRUCTIONS}")
    requested = session.state.requested_language or language
    if not match_language(requested, [language]):
        print_stderr(f"Warning: the questions have no translation into {requested}.", "yellow")
    if item_ids := find_skippable_alerts(session.screener.calibration):
        print_stderr(f"Warning: it can skip {', '.join(item_ids)}, and so miss an alert.", "yellow")
    if instrument.instructions:
        print_stderr()
        print_stderr(localize_text(instrument.instructions, language))


def _print_item(item: Item, number: int, language: str) -> None:
    print_stderr()
    print_stderr(f"{number}. {localize_text(item.text, language)}", "bold")
    for option in item.options:
        print_stderr(f"  {option.value:>3}  {localize_text(option.label, language)}")


def _read_answer(session: InMemorySession, item: Item) -> None:
    """Prompt until the user answers `item`, declines it or goes back, and apply that."""
    values_by_key: dict[str, int | None] = {str(value): value for value in item.values}
    values_by_key[_DECLINE_KEY] = None
    while (key := _read_key()) not in values_by_key:
        if key != _BACK_KEY:
            print_stderr(_KEY_INSTRUCTIONS, "yellow")
        elif not session.state.responses:
            print_stderr("This is the first question.", "yellow")
        else:
            session.withdraw_last_answer()
            return
    response = session.submit_answer(item, values_by_key[key])
    if session.is_alerting(response):
        print_stderr()
        print_stderr(session.help_text or "", "bold yellow")


def _read_key() -> str:
    """Read a line in lower case. Raise `EOFError` on the quit key or at the end of input."""
    print("> ", end="", file=sys.stderr, flush=True)
    line = sys.stdin.buffer.readline()
    key = line.decode(errors="replace").strip().lower()
    if not line or key == _QUIT_KEY:
        raise EOFError
    return key


def _print_decision(session: InMemorySession) -> None:
    decision = session.decision
    if decision is None:
        print_stdout("No result: the screener was not finished.", "bold")
        return
    has_several_scores = len(decision.scores) > 1
    headline = RESULT_LABELS[decision.result] if has_several_scores else format_result(decision)
    print_stdout(headline, "bold")
    results = {result.score_id: result for result in decision.results}
    for score in decision.scores:
        result = results.get(score.score_id)
        if has_several_scores:
            suffix = f" · {format_result(result)}" if result and result.result else ""
            print_stdout()
            print_stdout(score.title + suffix, "bold")
        if result:
            _print_explanation(result, session.screener)
        if result is None or result.shows_score:
            for label, text in list_score_facts(score).items():
                print_stdout(f"{label}: {text}.")
    asked_count, item_count = len(session.state.responses), len(session.screener.items)
    if has_several_scores:
        print_stdout()
    print_stdout(f"Asked {asked_count} of {item_count} questions.")


def _print_explanation(result: SessionResult, calibration: LoadedCalibration) -> None:
    print_stdout(explain_target(result, calibration))
    if cutoff_text := describe_cutoffs(result, calibration):
        print_stdout(cutoff_text)
    if result.probability is not None and result.reason != "certain":
        percentage = format_cell(result.probability, percent=True)
        print_stdout(f"Probability of a positive: {percentage}.")


def _describe_alert(session: InMemorySession, alert: StoredResponse) -> str:
    """Return the item's text and the chosen option's label."""
    item, language = session.screener.items[alert["item"]], session.state.language
    label = next(option.label for option in item.options if option.value == alert["value"])
    suffix = " (taken back)" if alert["withdrawn_at"] else ""
    return f"{localize_text(item.text, language)}: {localize_text(label, language)}{suffix}"
