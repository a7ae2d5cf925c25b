"""What every search shares: its parameters, and the Bundle of its results."""

from collections import defaultdict
from collections.abc import Iterable
from typing import ClassVar, Self, TypeVar, get_origin
from urllib.parse import parse_qsl, urlencode

from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field, model_validator

from askless.fhir.elements import ShortString
from askless.fhir.terminology import Json, drop_empty_fields
from askless.http.errors import validate_model

MAX_PAGE_SIZE = 200
# Ignoring these does not change which resources match.
_PRESENTATION_PARAMETERS = frozenset(("_format", "_pretty", "_total"))


class SearchParameters(BaseModel):
    model_config = ConfigDict(extra="allow")
    ignores_unknown: ClassVar[bool] = False

    count: int = Field(50, alias="_count", ge=0)
    after: ShortString = Field("", alias="_after", description="Set by the `next` link.")

    @property
    def page_size(self) -> int:
        return min(self.count, MAX_PAGE_SIZE)

    @model_validator(mode="after")
    def _reject_unsupported(self) -> Self:
        """Reject a modifier or a chain always, as FHIR requires: it changes what should match."""
        supported = {field.alias or name for name, field in type(self).model_fields.items()}
        for name in (self.model_extra or {}).keys() - _PRESENTATION_PARAMETERS:
            is_modified = name.replace(".", ":").partition(":")[0] in supported
            if is_modified or not self.ignores_unknown:
                raise ValueError(
                    f"The search parameter {name[:100]!r} is not supported. "
                    f"Use {', '.join(sorted(supported))}"
                )
        return self

    def format_url(self, collection_url: str, after: str) -> str:
        """Return the URL of the page after the cursor `after`, without the ignored parameters."""
        parameters = self.model_copy(update={"after": after}).model_dump(
            by_alias=True, exclude_defaults=True, exclude=set(self.model_extra or ())
        )
        return f"{collection_url}?{urlencode(parameters, doseq=True)}".rstrip("?")


Search = TypeVar("Search", bound=SearchParameters)


async def parse_posted_search(request: Request, model: type[Search]) -> Search:
    """Return the parameters of `POST _search`, which may be in both the URL and the body."""
    body = (await request.body()).decode(errors="replace")
    values_by_name = defaultdict(list)
    for name, value in (*request.query_params.multi_items(), *parse_qsl(body, True)):
        values_by_name[name].append(value)
    repeatable = {
        field.alias or name
        for name, field in model.model_fields.items()
        if get_origin(field.annotation) is list
    }
    parameters = {
        name: values if name in repeatable else values[-1]
        for name, values in values_by_name.items()
    }
    return validate_model(model, parameters)


def build_bundle(
    collection_url: str,
    search: SearchParameters,
    resources: Iterable[Json],
    *,
    next_cursor: str | None,
    total: int | None,
) -> Json:
    cursors = {"self": search.after, "next": next_cursor}
    return drop_empty_fields(
        resourceType="Bundle",
        type="searchset",
        total=total,
        link=[
            {"relation": relation, "url": search.format_url(collection_url, cursor)}
            for relation, cursor in cursors.items()
            if cursor is not None
        ],
        entry=[
            {
                "fullUrl": f"{collection_url}/{resource['id']}",
                "resource": resource,
                "search": {"mode": "match"},
            }
            for resource in resources
        ],
    )
