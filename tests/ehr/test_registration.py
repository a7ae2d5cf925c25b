"""Registering an EHR, and the SMART client against oidc-provider."""

import json
import re
from urllib.parse import parse_qs

import anyio
import pytest
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from joserfc import jwt
from joserfc.jwk import KeySet
from pydantic import ValidationError

from askless.core.settings import Settings
from askless.ehr import client, signing
from askless.ehr.service import find_ehr_by_url, list_ehrs
from tests.conftest import DATABASES
from tests.ehr.server import CLIENT_ID
from tests.harness import ApiClient, assert_success
from tests.web.clients import create_form_client

FIELDS = {"name": "main", "base_url": "https://ehr.example/fhir", "client_id": CLIENT_ID}
allow_private = pytest.mark.settings(webhooks_allow_private=True)


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def forms(service):
    return create_form_client(service, "admin")


def run_connection_test(forms):
    """Return the error of each check, or an empty string if it passed."""
    page = forms.submit("/admin/ehrs/main/test").text
    return re.findall(r"(?:Passed|Failed)</span>(?:<small>([^<]*))?", page)


def get_key(service, algorithm="RS384"):
    with service.database.begin_read() as tx:
        return signing.get_signing_key(tx, algorithm)


def test_nothing_is_registered_by_default(service):
    assert assert_success(service.create_client().get(signing.JWKS_PATH)) == {"keys": []}


@allow_private
@pytest.mark.parametrize("algorithm", ["RS384", "ES384"])
def test_connection_test_passes_until_keys_are_replaced(service, forms, ehr, algorithm):
    fields = FIELDS | {"base_url": f"{ehr.base_url}/", "algorithm": algorithm}
    assert forms.submit("/admin/ehrs", **fields).status_code == 303
    ehr.register_client(service)
    assert run_connection_test(forms) == ["", "", ""]
    forms.submit("/admin/ehrs/keys/replace")
    error = "The EHR answered 401 (invalid_client) to the token request."
    assert run_connection_test(forms) == ["", "", error]


@allow_private
def test_connection_test_names_each_failure(service, forms, ehr, monkeypatch):
    ehr.register(service)
    ehr.set_faults(configuration={"jwks_uri": None, "capabilities": []})
    assert run_connection_test(forms) == ["", "The SMART configuration lacks jwks_uri.", ""]
    ehr.set_faults(configuration={"token_endpoint": None})
    assert "has no valid `token_endpoint`" in run_connection_test(forms)[0]
    ehr.set_faults(is_down=True)
    assert "could not be reached" in run_connection_test(forms)[0]
    ehr.set_faults()
    monkeypatch.setattr("askless.oauth.client.MAX_RESPONSE_BYTES", 10)
    assert "response exceeds" in run_connection_test(forms)[0]


@allow_private
def test_client_assertion_follows_smart(service, ehr):
    ehr.register(service)
    public_keys = assert_success(service.create_client().get(signing.JWKS_PATH))
    assert not any({"d", "p", "q"} & key.keys() for key in public_keys["keys"])
    fields = signing.build_client_assertion(get_key(service), "id", "https://ehr.example/token")
    token = jwt.decode(fields["client_assertion"], KeySet.import_key_set(public_keys), ["RS384"])
    claims = token.claims
    assert token.header == {"typ": "JWT", "alg": "RS384", "kid": public_keys["keys"][0]["kid"]}
    assert (claims["iss"], claims["sub"], claims["aud"]) == (
        "id",
        "id",
        "https://ehr.example/token",
    )
    assert claims["exp"] - claims["iat"] < 300


@allow_private
def test_authorization_code_yields_launch_context(service, ehr):
    redirect_uri, verifier = f"{service.url}/callback", "v" * 43
    registration = ehr.register(service, [redirect_uri])
    launch = ehr.create_launch({"sub": "1", "fhirUser": "Practitioner/1"}, patient="7")
    query = {"response_type": "code", "client_id": CLIENT_ID, "redirect_uri": redirect_uri}
    query |= {"scope": "launch openid fhirUser", "launch": launch, "aud": ehr.base_url}
    query |= {
        "code_challenge": create_s256_code_challenge(verifier),
        "code_challenge_method": "S256",
    }
    with ApiClient(ehr.origin) as browser:
        callback_url = browser.get("/auth/auth", params=query, follow_redirects=True).url
    (code,) = parse_qs(callback_url.query.decode())["code"]

    async def exchange_code():
        async with client.open_ehr_client(
            registration, get_key(service), service.settings
        ) as smart:
            grant = {"code": code, "redirect_uri": redirect_uri, "code_verifier": verifier}
            configuration = await smart.fetch_configuration()
            return await smart.fetch_token(
                configuration, CLIENT_ID, grant_type="authorization_code", **grant
            )

    token = anyio.run(exchange_code)
    assert token.model_extra["patient"] == "7"
    assert token.id_token not in repr(token)


def test_invalid_registration_is_rejected(service, forms):
    assert forms.submit("/admin/ehrs", **FIELDS).status_code == 303
    other = FIELDS | {"name": "other", "base_url": "https://other.example"}
    for change, message in [
        ({"name": "MAIN"}, "is registered"),
        ({"base_url": "https://EHR.example:443/fhir/"}, "is registered"),
        ({"base_url": service.url}, "public https address"),
        ({"base_url": "https://other.example/?a=1"}, "no password or query"),
        ({"frame_origins": "https://*.example"}, "no path or wildcard"),
        ({"frame_origins": "https://a.example; script-src *"}, "no path or wildcard"),
    ]:
        reply = forms.submit("/admin/ehrs", **other | change)
        assert (reply.is_client_error, message in reply.text) == (True, True), change


@pytest.mark.parametrize("backend", DATABASES)
def test_registration_is_changed_found_and_removed(service, admin, forms):
    for _ in range(2):
        assert forms.submit("/admin/ehrs", **FIELDS).status_code == 303
    forms.submit("/admin/ehrs/main", client_id="new", frame_origins="https://Chart.example/")
    with service.database.begin_read() as tx:
        found = find_ehr_by_url(tx, "https://ehr.example/fhir/")
        assert (found.client_id, found.frame_origins) == ("new", ("https://chart.example",))
        for url in (
            "https://ehr.example/fhir/x",
            "https://ehr.example",
            "http://ehr.example/fhir",
            "",
        ):
            assert find_ehr_by_url(tx, url) is None
        assert find_ehr_by_url(tx, FIELDS["base_url"], "north") is None
    forms.submit("/admin/ehrs/main/remove")
    assert forms.get("/admin/ehrs/main").status_code == 404
    entries = assert_success(admin.get("/v1/audit?action=ehr"))["items"]
    assert [each["action"] for each in entries] == ["ehr.remove", "ehr.change", "ehr.create"]


@pytest.mark.settings(ehrs=[FIELDS | {"site": "east"}])
def test_ehr_in_settings_is_read_only(service, admin, forms):
    assert_success(admin.get("/v1/sites/east"))
    assert len(assert_success(admin.get(signing.JWKS_PATH))["keys"]) == 2
    assert "ASKLESS_EHRS" in forms.get("/admin/ehrs/main").text
    assert forms.submit("/admin/ehrs/main/remove").status_code == 409
    assert forms.submit("/admin/ehrs/main", client_id="new").status_code == 409
    with service.database.begin_read() as tx:
        assert list_ehrs(tx) == list(service.settings.ehrs)


def test_setting_is_json_without_conflicts(monkeypatch):
    monkeypatch.setenv("ASKLESS_EHRS", json.dumps([FIELDS]))
    assert Settings().ehrs[0].write_back is False
    monkeypatch.setenv("ASKLESS_EHRS", json.dumps([FIELDS, FIELDS | {"name": "other"}]))
    with pytest.raises(ValidationError, match="share a `name` or `base_url`"):
        Settings()
