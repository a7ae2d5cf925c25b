"""Creating and updating resources in an EHR, so that no retry creates one twice."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from askless.ehr.client import RESOURCE_ID, EhrClient
from askless.ehr.records import WrittenResource, WrittenResources
from askless.oauth.client import JsonResponse
from askless.oauth.errors import UpstreamError

Json = dict[str, Any]

_MEDIA_TYPE = "application/fhir+json"
_REFERENCE_ELEMENTS = ("derivedFrom", "hasMember")


@dataclass(frozen=True, slots=True)
class ResourceWriter:
    """Keeps `written` true at every point at which a request can fail."""

    client: EhrClient
    access_token: str = field(repr=False)
    written: WrittenResources = field(repr=False)

    async def write_resource(self, reference: str, content: Json) -> None:
        """Make the EHR hold `content`. The resources that it refers to must be written first."""
        previous = self.written.get(reference)
        remote_id = previous["remote_id"] if previous else None
        entry = WrittenResource(content=content, remote_id=remote_id, is_confirmed=False)
        self.written[reference] = entry
        resource, is_created = self._replace_references(content), False
        if previous and remote_id is None:
            # An earlier create may have succeeded, and not every server has conditional create.
            remote_id = await self._search_id(resource)
        if remote_id is None:
            remote_id, is_created = await self._create_resource(resource)
        entry["remote_id"] = remote_id
        if not is_created:
            await self._update_resource(resource | {"id": remote_id})
        entry["is_confirmed"] = True

    async def _create_resource(self, resource: Json) -> tuple[str, bool]:
        """Return the resource's id, and whether this request created it."""
        resource_type = resource["resourceType"]
        headers = {"If-None-Exist": f"identifier={_format_identifier(resource)}"}
        response = await self._send_request(
            f"the creation of a resource of type {resource_type}",
            "POST",
            resource_type,
            resource,
            headers,
        )
        response.raise_for_status()
        is_created = response.status == 201
        # A server that ignores `identifier` can match another resource, which must not be updated.
        if _is_same_resource(response.document, resource):
            remote_id = _parse_id(response.document.get("id"))
        else:
            remote_id = _read_location_id(response, resource_type) if is_created else None
        if remote_id := remote_id or await self._search_id(resource):
            return remote_id, is_created
        raise UpstreamError(f"The EHR did not identify the {resource_type} that was sent.")

    async def _update_resource(self, resource: Json) -> None:
        resource_type = resource["resourceType"]
        action = f"the update of a resource of type {resource_type}"
        response = await self._send_request(
            action, "PUT", f"{resource_type}/{resource['id']}", resource
        )
        response.raise_for_status()

    async def _search_id(self, resource: Json) -> str | None:
        """Return the id of the resource's copy, or None if there is none or search is refused."""
        path = f"{resource['resourceType']}?identifier={_format_identifier(resource)}"
        response = await self._send_request("a search by identifier", "GET", path)
        if response.status in (401, 408, 429) or response.status >= 500:  # a retry may succeed
            response.raise_for_status()
        entries = response.document.get("entry")
        for entry in entries if isinstance(entries, list) else ():
            match entry:
                case {"resource": dict(found)} if _is_same_resource(found, resource):
                    return _parse_id(found.get("id"))
        return None

    async def _send_request(
        self,
        action: str,
        method: str,
        path: str,
        resource: Json | None = None,
        headers: dict[str, str] | None = None,
    ) -> JsonResponse:
        headers = {"Authorization": f"Bearer {self.access_token}", "Accept": _MEDIA_TYPE} | (
            headers or {}
        )
        if resource:
            headers |= {"Content-Type": _MEDIA_TYPE, "Prefer": "return=representation"}
        url, body = f"{self.client.ehr.base_url}/{path}", resource and orjson.dumps(resource)
        return await self.client.send_request(action, method, url, headers=headers, content=body)

    def _replace_references(self, content: Json) -> Json:
        """Return `content` with the EHR's ids in its references to our other resources."""
        names = (name for name in _REFERENCE_ELEMENTS if name in content)
        return content | {name: list(self._iter_remote_links(content[name])) for name in names}

    def _iter_remote_links(self, links: list[Json]) -> Iterator[Json]:
        for reference in (link["reference"] for link in links):
            # A retraction may refer to a resource whose creation was interrupted.
            if remote_id := self.written[reference]["remote_id"]:
                yield {"reference": f"{reference.partition('/')[0]}/{remote_id}"}


def _list_identifiers(resource: Json) -> list[Any]:
    """Return the identifiers. A QuestionnaireResponse has one, and no list."""
    identifier = resource.get("identifier")
    return identifier if isinstance(identifier, list) else [identifier]


def _format_identifier(resource: Json) -> str:
    """Return the resource's identifier as the URL-encoded value of a search parameter."""
    (identifier,) = _list_identifiers(resource)
    return f"{identifier['system']}%7C{identifier['value']}"


def _is_same_resource(found: Json, resource: Json) -> bool:
    (expected,) = _list_identifiers(resource)
    identifiers = (each for each in _list_identifiers(found) if isinstance(each, dict))
    return any(expected.items() <= each.items() for each in identifiers)


def _read_location_id(response: JsonResponse, resource_type: str) -> str | None:
    location = response.headers.get("location", "")
    match = re.search(rf"\b{resource_type}/([^/]+)(/_history/[^/]+)?$", location)
    return _parse_id(match and match[1])


def _parse_id(value: object) -> str | None:
    """Return `value` if it is a FHIR id, and so is safe in a URL's path."""
    return value if isinstance(value, str) and RESOURCE_ID.fullmatch(value) else None
