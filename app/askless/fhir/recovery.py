"""The alerting answers of a message that was rejected, read as leniently as possible.

A false match costs a clinician one look at the worklist, so matching errs towards an alert.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from askless.calibrations.loaded import ItemAnswer, LoadedCalibration, get_loaded_calibration
from askless.core.errors import ServiceError
from askless.database.transaction import Transaction
from askless.fhir.catalog import is_canonical_of, resolve_calibration
from askless.fhir.elements import parse_valid_elements
from askless.fhir.matching import find_trailing_code
from askless.fhir.messages import Form, Message, QuestionnaireResponse, read_alert_subject
from askless.fhir.questions import list_option_codes, parse_link_id
from askless.fhir.storage import record_alerts
from askless.fhir.terminology import SESSIONS, Json
from askless.http.json_trees import list_json_objects
from askless.screeners.service import list_screener_rows
from askless.sessions.queries import find_token_session
from askless.sessions.service import Submission, submit_responses
from askless.sessions.storage import list_series
from askless.sites.service import PatientHelp, get_patient_help
from askless_engines.data.instrument import Item

# Of one document, such as a Bundle. Each takes a few statements in a write transaction.
MAX_RESPONSE_COUNT = 100


@dataclass(frozen=True, slots=True)
class RejectedResponse:
    message: Message  # its valid elements, without the items
    canonicals: list[str]  # everything that might name its screener
    terms_by_name: dict[str, set[str]]  # each answer's codes and values, by linkId and by code


class _Candidate(NamedTuple):
    screener: str
    calibration: LoadedCalibration
    is_code_required: bool  # the response names another screener, whose linkIds may be the same


def read_rejected_responses(document: Any) -> list[RejectedResponse]:
    """Return each QuestionnaireResponse in a JSON document, or else the document as one."""
    objects = list_json_objects(document)
    resources = [each for each in objects if each.get("resourceType") == "QuestionnaireResponse"]
    return [_read_response(each) for each in resources[:MAX_RESPONSE_COUNT] or objects[:1]]


def recover_alerts(
    tx: Transaction,
    responses: list[RejectedResponse],
    idempotency_key: str | None,
    *,
    is_stateless: bool,
) -> PatientHelp | None:
    """Raise the alerts of rejected responses, and return the help text if there are any.

    `is_stateless` is for `$next-question`, where a key's alert is stored only with a subject.
    """
    if tx.caller.role == "patient":
        results = [_recover_token_alerts(tx, response) for response in responses]
    else:
        # A header cannot tell the responses of one document apart.
        key = idempotency_key if len(responses) == 1 and not is_stateless else None
        results = [_recover_key_alerts(tx, each, key, is_stateless) for each in responses]
    return next(filter(None, results), None)


def _recover_token_alerts(tx: Transaction, response: RejectedResponse) -> PatientHelp | None:
    """Alert on the part of the token's series that the response is for, unless it is another's."""
    current = find_token_session(tx)
    series = list_series(tx, current) if current else []
    if session_id := response.message.form.get_identifier(SESSIONS):
        series = [part for part in series if part.id == session_id]
    series.sort(key=lambda part: (not _is_named(response, part.screener), part is not current))
    for part in series:
        calibration = get_loaded_calibration(tx, part.calibration_id)
        if answers := _find_alerting_answers(response, calibration):
            return submit_responses(tx, part.id, Submission(answers, "alerts_only")).help
    return None


def _recover_key_alerts(
    tx: Transaction, response: RejectedResponse, idempotency_key: str | None, is_stateless: bool
) -> PatientHelp | None:
    message = response.message
    if is_stateless:  # in a loop, only our own identifier marks a repeat
        message = replace(
            message, response=message.response.model_copy(update={"identifier": None})
        )
    for screener, calibration, is_code_required in _iter_candidate_screeners(tx, response):
        if answers := _find_alerting_answers(response, calibration, is_code_required):
            if is_stateless and message.subject is None:
                return get_patient_help(tx, tx.caller.site, message.language)
            submission = Submission(answers, "alerts_only")
            return record_alerts(
                tx, message, screener, calibration, submission, idempotency_key
            ).help
    return None


def _iter_candidate_screeners(tx: Transaction, response: RejectedResponse) -> Iterator[_Candidate]:
    """Yield the screeners that a response names, then all others: a form can mix instruments."""
    with suppress(ServiceError):
        yield _Candidate(*resolve_calibration(tx, response.message), is_code_required=False)
    rows = list_screener_rows(tx, include_retired=True)
    named = [row for row in rows if _is_named(response, row.name)]
    others = [row for row in rows if row not in named]
    for group, is_code_required in ((named, False), (others, bool(named))):
        candidates = [
            _Candidate(row.name, get_loaded_calibration(tx, row.calibration_id), is_code_required)
            for row in group
        ]
        # An instrument's own screener, such as `phq9`, comes before others that share its items.
        yield from sorted(candidates, key=lambda c: c.screener != c.calibration.instrument.id)


def _is_named(response: RejectedResponse, screener: str) -> bool:
    return any(is_canonical_of(canonical, screener) for canonical in response.canonicals)


def _read_response(sent: Json) -> RejectedResponse:
    objects = list_json_objects(sent)
    sent_form = next((each for each in objects if each.get("resourceType") == "Questionnaire"), {})
    status = "amended" if sent.get("status") == "amended" else "in-progress"
    overrides = {"resourceType": "QuestionnaireResponse", "status": status, "item": []}
    response = parse_valid_elements(QuestionnaireResponse, sent | overrides)
    form = parse_valid_elements(Form, sent_form | {"item": []})
    canonicals = [sent.get("questionnaire"), sent_form.get("url")]
    canonicals += _to_list(sent_form.get("derivedFrom"))
    return RejectedResponse(
        Message(response, form, sent, sent_form, read_alert_subject(sent)),
        [canonical for canonical in canonicals if isinstance(canonical, str)],
        _index_answer_terms([each for each in objects if "linkId" in each]),
    )


def _index_answer_terms(items: list[Json]) -> dict[str, set[str]]:
    """Map each answered linkId's last segment, and its question's codes, to its answer's terms."""
    terms_by_link_id: dict[str, set[str]] = {}
    for item in items:
        if item.get("answer"):
            terms = terms_by_link_id.setdefault(str(item["linkId"]), set())
            terms.update(_iter_answer_terms(item["answer"]))
    names = [(link_id, parse_link_id(link_id.rpartition("/")[2])) for link_id in terms_by_link_id]
    names += [
        (str(item["linkId"]), str(coding.get("code")))
        for item in items
        for coding in list_json_objects(item.get("code"))
    ]
    names += [
        (str(item["linkId"]), code)
        for item in items
        for name in ("linkId", "definition")
        if (code := find_trailing_code(str(item.get(name))))
    ]
    terms_by_name: dict[str, set[str]] = {}
    for link_id, name in dict.fromkeys(names):
        terms_by_name.setdefault(name, set()).update(terms_by_link_id.get(link_id, ()))
    return terms_by_name


def _iter_answer_terms(answers: Any) -> Iterator[str]:
    """Yield the codes, displays and plain values in an item's `answer`, in lower case."""
    for answer in _to_list(answers):
        elements = answer.items() if isinstance(answer, dict) else [("value", answer)]
        for value in (value for name, value in elements if name.startswith("value")):
            terms = (
                [value.get("code"), value.get("display")] if isinstance(value, dict) else [value]
            )
            # `str(None)` would match an option that is labelled "None".
            texts = (str(term) for term in terms if term is not None)
            yield from (text.strip().casefold().removesuffix(".0") for text in texts)


def _find_alerting_answers(
    response: RejectedResponse, calibration: LoadedCalibration, is_code_required: bool = False
) -> list[ItemAnswer]:
    """Match items by id or LOINC code, and their options by code, value or label."""
    answers: list[ItemAnswer] = []
    for item in (calibration.items[item_id] for item_id in calibration.alert_values):
        names = filter(None, (None if is_code_required else item.id, item.loinc))
        terms = {term for name in names for term in response.terms_by_name.get(name, ())}
        answers += [(item.id, v) for v in item.alert_values if terms & _get_option_terms(item, v)]
    return answers


def _get_option_terms(item: Item, value: int) -> set[str]:
    index = item.values.index(value)
    label = item.options[index].label
    labels = [label] if isinstance(label, str) else label.values()
    return {term.casefold() for term in (list_option_codes(item)[index][1], str(value), *labels)}


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
