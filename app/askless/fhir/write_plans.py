"""The resources that must be sent for an EHR to match a session's current state."""

from collections.abc import Iterator

import orjson

from askless.database.transaction import Transaction
from askless.ehr.records import WrittenResources
from askless.fhir.observations import list_observations, retract_resource
from askless.fhir.results import build_questionnaire_response
from askless.fhir.terminology import OBSERVATIONS, SESSIONS, Json
from askless.sessions.models import Session

_CHART_ELEMENTS = ("subject", "encounter", "author")


def plan_writes(tx: Transaction, session: Session, written: WrittenResources) -> dict[str, Json]:
    """Return the content to send, by our own reference, each after those that it refers to.

    A resource of an amendment takes over the written one with its key. Any other written resource
    is retracted.
    """
    resources = list(_iter_resources(tx, session))
    written_by_key = {_get_key(reference): reference for reference in reversed(written)}
    targets = {
        reference: written_by_key.get(_get_key(reference), reference)
        for reference in map(_get_reference, resources)
    }
    base_url = (session.subject_system or "").rstrip("/")
    expected = {
        targets[_get_reference(each)]: _adapt_resource(each, targets, base_url)
        for each in resources
    }
    for reference, entry in written.items():
        expected.setdefault(reference, retract_resource(entry["content"]))
    confirmed = {name: entry["content"] for name, entry in written.items() if entry["is_confirmed"]}
    return {name: content for name, content in expected.items() if content != confirmed.get(name)}


def _iter_resources(tx: Transaction, session: Session) -> Iterator[Json]:
    if session.status != "completed":
        return
    public_url = str(tx.settings.public_url or "").rstrip("/")
    response = build_questionnaire_response(tx, session, f"{public_url}/fhir")
    if not public_url:  # a worker has no request from which to take the service's address
        del response["contained"][0]["derivedFrom"]
    if session.is_amendment:
        response["status"] = "amended"
    yield response
    yield from list_observations(tx, session)


def _adapt_resource(resource: Json, targets: dict[str, str], base_url: str) -> Json:
    """Return a resource without its id, identified as its target, with relative references."""
    own_id = targets[_get_reference(resource)].partition("/")[2]
    identifier = {"system": OBSERVATIONS if "-" in own_id else SESSIONS, "value": own_id}
    content: Json = orjson.loads(orjson.dumps(resource))  # a copy, as it reads back once stored
    del content["id"]
    content["identifier"] = [identifier] if content["resourceType"] == "Observation" else identifier
    for link in (*content.get("derivedFrom", ()), *content.get("hasMember", ())):
        link["reference"] = targets[link["reference"]]
    chart_links = [content.get(name, {}) for name in _CHART_ELEMENTS] + content.get("performer", [])
    for link in chart_links:
        if "reference" in link:
            link["reference"] = link["reference"].removeprefix(f"{base_url}/")
    return content


def _get_reference(resource: Json) -> str:
    return f"{resource['resourceType']}/{resource['id']}"


def _get_key(reference: str) -> tuple[str, str]:
    """Return a resource's type and the suffix of its id, which all its versions share."""
    resource_type, _, resource_id = reference.partition("/")
    return resource_type, resource_id.partition("-")[2]
