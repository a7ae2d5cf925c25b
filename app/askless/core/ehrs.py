"""The registration of an EHR, which comes from the settings or from the console."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, HttpUrl, ValidationError

from askless.core.caller import DEFAULT_SITE
from askless.core.fields import Line
from askless_engines.data.instrument import Name
from askless_engines.frozen import Frozen

SigningAlgorithm = Literal["RS384", "ES384"]  # the two that SMART requires

# Nothing else may reach a Content-Security-Policy header, where `*`, `;` and spaces have meaning.
_ORIGIN = re.compile(r"https?://[a-z0-9.-]+(:[0-9]{1,5})?")


def normalize_base_url(url: str) -> str:
    """Return a FHIR base URL with its host in lower case, and no default port or trailing slash."""
    try:
        parsed = HttpUrl(url)
    except ValidationError:
        parsed = None
    if not parsed or parsed.username or parsed.password or "?" in url or "#" in url:
        raise ValueError("Give a URL like https://ehr.example/fhir, with no password or query")
    return str(parsed).rstrip("/")


def _normalize_origin(origin: str) -> str:
    origin = origin.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(origin):
        raise ValueError("Give an origin like https://ehr.example, with no path or wildcard")
    return origin


class Ehr(Frozen):
    name: Name
    base_url: Annotated[Line, AfterValidator(normalize_base_url)]
    """The FHIR base. It is the `iss` of a launch, and the `subject_system` of its patients."""
    site: Name = DEFAULT_SITE
    client_id: Line
    backend_client_id: Line | None = None
    """For write-back, if the EHR registers Backend Services as a client of its own."""
    algorithm: SigningAlgorithm = "RS384"
    frame_origins: tuple[Annotated[Line, AfterValidator(_normalize_origin)], ...] = Field(
        (), max_length=20
    )
    """The origins whose pages may show a launch in a frame."""
    write_back: bool = False

    def conflicts_with(self, other: "Ehr") -> bool:
        return self.name.casefold() == other.name.casefold() or self.base_url == other.base_url
