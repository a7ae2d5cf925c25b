"""Code flows in an HTTP client that acts as a browser."""

import html
from urllib.parse import urlencode

from tests.web.clients import read_hidden_fields

PRACTITIONER = {"sub": "u1", "fhirUser": "Practitioner/1", "name": "Test Clinician"}
# Each fault of the ID token, with the words of its refusal.
ID_TOKEN_FAULTS = [
    ({"claims": {"iss": "https://other.example"}}, "no valid 'iss'"),
    ({"claims": {"aud": "other"}}, "no valid 'aud'"),
    ({"claims": {"aud": ["askless", "other"], "azp": "other"}}, "no valid 'azp'"),
    ({"claims": {"nonce": "other"}}, "no valid 'nonce'"),
    ({"claims": {"nonce": None}}, "no valid 'nonce'"),
    ({"claims": {"exp": 1_700_000_000}}, "no valid 'exp'"),
    ({"claims": {"exp": None}}, "no valid 'exp'"),
    ({"claims": {"sub": ""}}, "no valid 'sub'"),
    ({"signature": "none"}, "valid signature"),
    ({"signature": "wrong"}, "valid signature"),
]


def follow_to_callback(browser, url):
    """Follow the redirects from `url`, and return the callback's URL without requesting it."""
    request = browser.build_request("GET", url)
    while not request.url.path.endswith("/callback"):
        reply = browser.send(request)
        assert reply.is_redirect, reply.text
        request = reply.next_request
    return request.url


def run_flow(browser, url):
    return browser.get(follow_to_callback(browser, url), follow_redirects=True)


def build_launch_path(ehr, claims=PRACTITIONER, **context):
    launch = ehr.create_launch(claims, **context)
    return f"/launch?{urlencode({'iss': ehr.base_url, 'launch': launch})}"


def submit_page(browser, page, path, **fields):
    """Post `fields` to `path`, with the hidden fields of `page`."""
    return browser.post(path, data=read_hidden_fields(page) | fields)


def is_signed_in(browser):
    return browser.get("/account").status_code == 200


def assert_refused(reply, words):
    """Assert a 403 page with `words`, and no sign-in cookie."""
    text = html.unescape(reply.text).partition("<main")[2]
    assert (reply.status_code, words in text) == (403, True), text
    assert "askless_sign_in" not in reply.headers.get("set-cookie", "")
