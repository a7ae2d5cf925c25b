"""The SMART side of an EHR launch: its scopes, and the user and patient that it yields."""

import re
from contextlib import suppress
from functools import partial

from pydantic import BaseModel, Field

from askless.auth.accounts.errors import SignInRefusedError
from askless.ehr.client import RESOURCE_ID, EhrClient
from askless.ehr.launches import Launch
from askless.oauth.errors import UpstreamError
from askless.oauth.oidc import Authorization, ProviderMetadata, RelyingParty

_PRACTITIONER = re.compile(
    rf"(?P<reference>(https?://\S+/)?Practitioner(Role)?/{RESOURCE_ID.pattern})"
    rf"(/_history/{RESOURCE_ID.pattern})?"
)


class _HumanName(BaseModel):
    use: str | None = None
    text: str | None = None
    family: str = ""
    given: list[str | None] = []


class _Patient(BaseModel):
    name: list[_HumanName] = []
    birth_date: str | None = Field(None, alias="birthDate")

    @property
    def display_name(self) -> str | None:
        """The official name, or else the first that is current."""
        names = [name for name in self.name if name.use not in ("old", "maiden")]
        if not names:
            return None
        name = min(names, key=lambda name: name.use != "official")
        return name.text or " ".join(filter(None, [*name.given, name.family]))


async def discover_relying_party(client: EhrClient) -> RelyingParty:
    configuration, client_id = await client.fetch_configuration(), client.ehr.client_id
    if error := configuration.find_launch_error():
        raise UpstreamError(error)
    permission = "r" if configuration.has_v2_scopes else "read"
    return RelyingParty(
        client,
        ProviderMetadata.model_validate(configuration.model_dump()),
        client_id,
        f"launch openid fhirUser profile patient/Patient.{permission}",
        partial(client.fetch_token, configuration, client_id),
    )


async def fetch_launch(client: EhrClient, authorization: Authorization) -> Launch:
    """Return the launch's context. It has no name or birth date if the EHR withholds them."""
    ehr, context = client.ehr, authorization.token.model_extra or {}
    user = _PRACTITIONER.fullmatch(str(authorization.claims.get("fhirUser")))
    if user is None:
        raise SignInRefusedError("'fhirUser' must be a Practitioner or a PractitionerRole.")
    subject = _build_reference("Patient", context.get("patient"))
    if subject is None:
        raise SignInRefusedError("The launch has no valid 'patient'. Open a chart first.")
    patient = _Patient()
    with suppress(UpstreamError):
        patient = await _fetch_patient(client, subject, authorization.token.access_token)
    return Launch(
        site=ehr.site,
        subject=subject,
        subject_system=ehr.base_url,
        encounter=_build_reference("Encounter", context.get("encounter")),
        practitioner=user["reference"].removeprefix(f"{ehr.base_url}/"),
        patient_name=patient.display_name,
        birth_date=patient.birth_date,
    )


async def _fetch_patient(client: EhrClient, reference: str, access_token: str) -> _Patient:
    headers = {"Authorization": f"Bearer {access_token}", "Accept": "application/fhir+json"}
    url = f"{client.ehr.base_url}/{reference}"
    response = await client.send_request("the patient's read", "GET", url, headers=headers)
    return response.parse_document(_Patient)


def _build_reference(resource_type: str, resource_id: object) -> str | None:
    is_valid = isinstance(resource_id, str) and RESOURCE_ID.fullmatch(resource_id)
    return f"{resource_type}/{resource_id}" if is_valid else None
