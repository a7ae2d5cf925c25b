from functools import cache
from typing import Annotated
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, Field, HttpUrl

from askless.core.fields import Line
from askless_engines.data.instrument import Text
from askless_engines.frozen import Frozen


@cache
def list_time_zones() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})


def get_origin(url: HttpUrl) -> str:
    """Return the origin of `url` as a browser writes it, without a default port."""
    is_default_port = url.port == (443 if url.scheme == "https" else 80)
    return f"{url.scheme}://{url.host}" + ("" if is_default_port else f":{url.port}")


def _validate_time_zone(name: str) -> str:
    if name not in list_time_zones():
        raise ValueError("Give an IANA time zone like America/Chicago")
    return name


def _validate_origin(url: HttpUrl) -> HttpUrl:
    if str(url) != f"{get_origin(url)}/" or "*" in str(url):
        raise ValueError("Give an origin like https://portal.example, with no path or wildcard")
    return url


class SiteRequest(Frozen):
    """A field that is omitted keeps its value. An empty request restores the default `help`."""

    help: Text | None = Field(None, examples=["If you feel unsafe, tell the front desk now."])
    """The text shown to a patient after an alerting answer. Null restores the default."""
    time_zone: Annotated[str, AfterValidator(_validate_time_zone)] = "UTC"
    """The IANA time zone of the site's schedules and outcomes reports."""
    return_origins: tuple[Annotated[HttpUrl, AfterValidator(_validate_origin)], ...] = Field(
        (), max_length=20
    )
    """The origins that a session's `return_url` may have."""


class SiteRename(Frozen):
    title: Line | None = Field(examples=["North wing"])
    """What the pages call the site. Null restores its `name`."""


class SiteView(BaseModel):
    name: str = Field(description="The identifier, which never changes.", examples=["default"])
    title: str = Field(description="What the pages call it.", examples=["North wing"])
    help: Text = Field(examples=["If you feel unsafe, tell the front desk now."])
    time_zone: str = Field(examples=["America/Chicago"])
    return_origins: list[str] = Field(examples=[["https://portal.example"]])
