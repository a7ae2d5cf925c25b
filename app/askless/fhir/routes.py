"""The FHIR routes."""

from functools import partial
from typing import Annotated

from fastapi import Body, Depends, Header, Query, Request

from askless.context import Context
from askless.fhir import (
    adaptive,
    catalog,
    examples,
    importer,
    recovery,
    result_search,
    results,
    storage,
)
from askless.fhir.capabilities import build_capability_statement
from askless.fhir.errors import QUESTIONNAIRE_CODES, AnotherSessionError, InvalidResourceError
from askless.fhir.examples import describe_resource
from askless.fhir.messages import read_alert_subject, read_message
from askless.fhir.operation_outcomes import FhirResponse, build_information_outcome
from askless.fhir.responses import build_reply
from askless.fhir.result_parameters import ObservationSearch, ResponseSearch
from askless.fhir.search import parse_posted_search
from askless.fhir.terminology import Json
from askless.http.alert_recovery import raise_if_rejected, with_alert_recovery
from askless.http.bodies import MAX_DOCUMENT_BYTES, count_json_values, has_large_body, process_body
from askless.http.declarations import declare_errors
from askless.http.path_parameters import ScreenerName, SessionId
from askless.http.routing import (
    Admin,
    BearerGuard,
    Staff,
    StaffOrPatient,
    create_api_router,
    get_identified_caller,
    get_public_url,
    get_runtime,
)
from askless.instruments.errors import InstrumentExistsError
from askless.instruments.service import create_instrument
from askless.jobs.errors import ResourceLimitError
from askless.screeners.errors import ScreenerNotFoundError, ScreenerRetiredError
from askless.sessions.detail import read_session
from askless.sessions.errors import (
    IdempotencyKeyReusedError,
    SessionErasedError,
    SessionNotFoundError,
    SessionOverError,
    TabletLockedError,
    TooManyWithdrawalsError,
)
from askless.sites.service import PatientHelp
from askless_engines.data.instrument import Name

router = create_api_router("/fhir", "FHIR")
router.default_response_class = FhirResponse

ResponseBody = Annotated[
    Json, Body(media_type=FhirResponse.media_type, examples=[examples.EMPTY_RESPONSE])
]
FormBody = Annotated[
    Json, Body(media_type=FhirResponse.media_type, examples=[examples.IMPORTED_QUESTIONNAIRE])
]


def _get_base_url(http_request: Request) -> str:
    return f"{get_public_url(http_request)}/fhir"


async def _validate_token_message(context: Context, http_request: Request) -> None:
    """Check the size of a patient's message on its bytes, before anything parses it."""
    if context.caller.role == "patient":
        body = await http_request.body()
        if (value_count := count_json_values(body)) > adaptive.BASE_OBJECT_LIMIT:
            await context.read(adaptive.validate_message_size, body.count(b"{"), value_count)


class _MessageGuard(BearerGuard):
    async def authorize_request(self, request: Request) -> Context:
        context = await super().authorize_request(request)
        await _validate_token_message(context, request)
        return context


MessageSender = Annotated[Context, Depends(_MessageGuard("admin", "clinic", "patient"))]


async def recover_message_alerts(
    http_request: Request, *, is_stateless: bool
) -> PatientHelp | None:
    """Submit the body of a failed request for its alerts."""
    if (caller := get_identified_caller(http_request)) is None:
        return None
    context, key = (
        Context(get_runtime(http_request), caller),
        http_request.headers.get("idempotency-key"),
    )
    await _validate_token_message(context, http_request)
    responses = recovery.read_rejected_responses(await http_request.json())
    return await context.write(recovery.recover_alerts, responses, key, is_stateless=is_stateless)


# The Da Vinci DTR app posts to the base URL as it stands.
@router.post("", include_in_schema=False, max_body_size=MAX_DOCUMENT_BYTES)
@router.post(
    "/Questionnaire/$next-question",
    responses=describe_resource(examples.NEXT_QUESTION),
    max_body_size=MAX_DOCUMENT_BYTES,
)
@declare_errors(
    InvalidResourceError,
    TabletLockedError,
    ScreenerNotFoundError,
    ScreenerRetiredError,
    SessionNotFoundError,
    SessionOverError,
    AnotherSessionError,
    TooManyWithdrawalsError,
)
@with_alert_recovery(partial(recover_message_alerts, is_stateless=True))
async def next_question(
    context: MessageSender, http_request: Request, body: ResponseBody
) -> FhirResponse:
    """With a session's token, answers are recorded as they arrive.

    With a key nothing is stored, except the alerts of a response that names its subject.
    """
    session_id, base = context.caller.session_id, _get_base_url(http_request)
    message = await process_body(http_request, read_message, body)
    if session_id is None:
        reply = await context.prepare(adaptive.compute_stateless_step, message, base)
        if reply.help and read_alert_subject(message.sent):
            reply = await context.write(adaptive.record_loop_alerts, message, reply)
    else:
        if await has_large_body(http_request):
            await context.prepare(adaptive.precompute_steps, message)
        result, reply = await context.write(adaptive.submit_message, session_id, message, base)
        raise_if_rejected(http_request, result)
    return FhirResponse(await process_body(http_request, build_reply, reply, message))


@router.get("/metadata", responses=describe_resource(examples.CAPABILITIES))
async def get_capabilities(http_request: Request) -> FhirResponse:
    """Return the CapabilityStatement. It needs no key."""
    return FhirResponse(build_capability_statement(_get_base_url(http_request)))


@router.get("/Questionnaire", responses=describe_resource(examples.SEARCH_RESULTS))
@declare_errors(SessionNotFoundError)
async def search_questionnaires(
    context: StaffOrPatient, http_request: Request, search: Annotated[catalog.Search, Query()]
) -> FhirResponse:
    """Search the screeners. A session's token finds only its own."""
    return FhirResponse(
        await context.read(catalog.search_questionnaires, search, _get_base_url(http_request))
    )


@router.post("/Questionnaire/_search", include_in_schema=False)
async def post_questionnaire_search(context: StaffOrPatient, http_request: Request) -> FhirResponse:
    search = await parse_posted_search(http_request, catalog.Search)
    return await search_questionnaires(context, http_request, search)


@router.get(
    "/Questionnaire/{questionnaire_id}", responses=describe_resource(examples.QUESTIONNAIRE)
)
async def read_questionnaire(
    context: StaffOrPatient, http_request: Request, questionnaire_id: ScreenerName
) -> FhirResponse:
    questionnaire = await context.read(
        catalog.read_questionnaire, questionnaire_id, _get_base_url(http_request)
    )
    return FhirResponse(questionnaire)


@router.post(
    "/Questionnaire",
    status_code=201,
    responses=describe_resource(examples.IMPORT_OUTCOME, 201),
    max_body_size=MAX_DOCUMENT_BYTES,
)
@declare_errors(InstrumentExistsError, QUESTIONNAIRE_CODES, ResourceLimitError)
async def import_questionnaire(
    context: Admin,
    http_request: Request,
    body: FormBody,
    instrument_id: Annotated[Name | None, Query(alias="id")] = None,
) -> FhirResponse:
    """Store it as an instrument. The reply warns of whatever was left out or is not scored."""
    imported = await context.compute(importer.import_questionnaire, body, instrument_id)
    instrument = await context.write(create_instrument, imported.instrument)
    questionnaire_id = await context.read(catalog.get_instrument_questionnaire_id, instrument.id)
    headers = {
        "Location": f"{_get_base_url(http_request)}/Questionnaire/{questionnaire_id}",
        "Link": f'<{get_public_url(http_request)}/v1/instruments/{instrument.id}>; rel="alternate"',
    }
    outcome = build_information_outcome(importer.summarize_import(instrument), imported.warnings)
    return FhirResponse(outcome, 201, headers)


@router.post(
    "/QuestionnaireResponse",
    status_code=201,
    responses=describe_resource(examples.STORED_RESPONSE, 201)
    | describe_resource(examples.STORED_RESPONSE, description="It was stored before."),
    max_body_size=MAX_DOCUMENT_BYTES,
)
@declare_errors(
    InvalidResourceError,
    ScreenerNotFoundError,
    IdempotencyKeyReusedError,
    SessionErasedError,
    TooManyWithdrawalsError,
)
@with_alert_recovery(partial(recover_message_alerts, is_stateless=False))
async def store_questionnaire_response(
    context: Staff,
    http_request: Request,
    body: ResponseBody,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> FhirResponse:
    """Replay it and store it as a session, finished or not. A repeat gets 200."""
    message = await process_body(http_request, read_message, body)
    request = await context.prepare(storage.prepare_store_request, message, idempotency_key)
    session, is_new = await context.write(storage.store_response, request)
    stored = await context.prepare(
        results.build_questionnaire_response, session, _get_base_url(http_request)
    )
    location = f"{_get_base_url(http_request)}/QuestionnaireResponse/{session.id}"
    return FhirResponse(stored, 201 if is_new else 200, {"Location": location})


@router.get(
    "/QuestionnaireResponse/{session_id}", responses=describe_resource(examples.STORED_RESPONSE)
)
async def read_questionnaire_response(
    context: Staff, http_request: Request, session_id: SessionId
) -> FhirResponse:
    session = await context.read(read_session, session_id)
    return FhirResponse(
        await context.read(
            results.build_questionnaire_response, session, _get_base_url(http_request)
        )
    )


@router.get("/Observation/{session_id}", responses=describe_resource(examples.OBSERVATION))
async def read_observation(context: Staff, session_id: SessionId) -> FhirResponse:
    """Return a session's screening result, or another of its Observations by that one's id."""
    return FhirResponse(await context.read(result_search.read_observation, session_id))


@router.get("/QuestionnaireResponse", responses=describe_resource(examples.RESPONSE_BUNDLE))
@declare_errors(InvalidResourceError)
async def search_questionnaire_responses(
    context: Staff, http_request: Request, search: Annotated[ResponseSearch, Query()]
) -> FhirResponse:
    """Search the site's sessions, newest first. Follow `next` even from an empty page."""
    base = _get_base_url(http_request)
    return FhirResponse(await context.read(result_search.search_responses, search, base))


@router.post("/QuestionnaireResponse/_search", include_in_schema=False)
async def post_response_search(context: Staff, http_request: Request) -> FhirResponse:
    search = await parse_posted_search(http_request, ResponseSearch)
    return await search_questionnaire_responses(context, http_request, search)


@router.get("/Observation", responses=describe_resource(examples.OBSERVATION_BUNDLE))
@declare_errors(InvalidResourceError)
async def search_observations(
    context: Staff, http_request: Request, search: Annotated[ObservationSearch, Query()]
) -> FhirResponse:
    """Search the site's results, newest first. Follow `next` even from an empty page."""
    base = _get_base_url(http_request)
    return FhirResponse(await context.read(result_search.search_observations, search, base))


@router.post("/Observation/_search", include_in_schema=False)
async def post_observation_search(context: Staff, http_request: Request) -> FhirResponse:
    search = await parse_posted_search(http_request, ObservationSearch)
    return await search_observations(context, http_request, search)
