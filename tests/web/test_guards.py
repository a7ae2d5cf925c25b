"""CSRF protection, authorization, site isolation and auditing of the pages."""

import re
import socket

import pytest
from sqlalchemy import select

from askless.audit.tables import audit_log
from askless.sites.service import DEFAULT_HELP
from askless.web import cookies
from tests.harness import assert_error_response, assert_success
from tests.web.clients import create_form_client, read_field

KEY_FIELDS = {"name": "Records", "role": "clinic", "site": "default"}


def search_subject(client, **fields):
    return client.get(client.submit("/subjects", **fields).headers["location"])


def test_form_requires_own_csrf_token_and_same_origin(admin, admin_forms, clinic_forms):
    def post_key_form(csrf, **options):
        return admin_forms.post(
            "/admin/keys", data=KEY_FIELDS | {"csrf": csrf}, **options
        ).status_code

    assert post_key_form("") == post_key_form("é") == post_key_form(clinic_forms.csrf) == 403
    assert post_key_form("", files={"file": b"x"}) == 403
    assert post_key_form(admin_forms.csrf, headers={"Sec-Fetch-Site": "same-site"}) == 403
    assert len(assert_success(admin.get("/v1/keys"))["items"]) == 1
    assert (
        post_key_form(admin_forms.csrf)
        == post_key_form(admin_forms.csrf, files={"file": b"x"})
        == 200
    )


@pytest.mark.parametrize(("path", "status"), [("/admin/instruments", b"303"), ("/sign-in", b"413")])
def test_unauthenticated_large_body_is_rejected_before_upload(service, path, status):
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n"
        "Content-Type: multipart/form-data; boundary=x\r\n\r\n"
    )
    with socket.create_connection(
        ("127.0.0.1", service.create_client().base_url.port), 30
    ) as server:
        server.sendall(head.encode())
        assert server.recv(1024).split()[1] == status


def test_cookie_and_api_key_are_not_interchangeable(admin, admin_forms):
    assert_error_response(admin_forms.get("/v1/keys"), 401)
    assert admin.get("/admin/keys").status_code == 303


def test_pages_have_privacy_headers_and_are_not_in_openapi(service, clinic_forms):
    for path, status in {
        "/worklist": 200,
        "/admin/keys": 403,
        "/nowhere": 404,
        "/p/x": 401,
    }.items():
        page = clinic_forms.get(path)
        assert (page.status_code, page.text[:15]) == (status, "<!doctype html>")
        assert page.headers["cache-control"] == "no-store"
        assert page.headers["referrer-policy"] == "no-referrer"
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert "unsafe" not in page.headers["content-security-policy"]
    assert_error_response(clinic_forms.get("/v1/nowhere"), 404)
    assert not {"/worklist", "/sign-in", "/p/{token}"} & set(service.app.openapi()["paths"])


@pytest.mark.settings(public_url="https://askless.example")
def test_cookies_are_secure_with_https_public_url(service):
    cookie = service.create_client().get("/sign-in").headers["set-cookie"]
    assert cookie.startswith(cookies.CSRF_SECRET)
    assert {"Secure", "HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))


def test_clinician_cannot_access_other_site(service, clinic, clinic_forms):
    session = clinic.complete_session(clinic.start_session(subject="MRN 7"), phq9=1)
    page, south = f"/sessions/{session['id']}", create_form_client(service, "clinic", site="south")
    assert page in clinic_forms.get("/worklist").text
    assert page in search_subject(clinic_forms, subject="MRN 7").text
    assert page not in south.get("/worklist").text
    assert page not in search_subject(south, subject="MRN 7", site="north").text
    assert south.get(page).status_code == 404
    for action in ("void", "review", "handover", f"alerts/{session['alerts'][0]['id']}"):
        assert south.submit(f"{page}/{action}", note="x", device="link").status_code == 404
    start = {"subject": "x", "screener0": "phq9", "device": "link", "attempt": "a"}
    assert south.submit("/start", **start, site="north").status_code == 403
    assert clinic.get_session(session) == session


def test_earlier_results_exclude_same_subject_at_other_site(service, clinic, admin_forms):
    earlier = clinic.start_session(subject="7")
    other_site_session = service.create_staff_client("clinic", site="south").start_session(
        subject="7"
    )
    page = admin_forms.get(f"/sessions/{clinic.start_session(subject='7')['id']}").text
    assert earlier["id"] in page
    assert other_site_session["id"] not in page


def test_reads_are_audited_except_unchanged_refresh(service, clinic, clinic_forms):
    session = clinic.start_session()
    version = re.search(r'data-version="(\w+)"', clinic_forms.get("/worklist").text)[1]
    clinic_forms.get("/worklist", headers={"Askless-Unattended": version})
    clinic_forms.get(f"/sessions/{session['id']}")
    with service.database.begin_read() as tx:
        query = select(audit_log.c.action, audit_log.c.resource).order_by(audit_log.c.id)
        assert tx.execute(query).all()[-3:] == [
            ("session.start", session["id"]),
            ("session.list", session["id"]),
            ("session.read", session["id"]),
        ]


def test_key_works_until_revoked(service, admin, admin_forms):
    key_client = service.create_client(
        read_field(admin_forms.submit("/admin/keys", **KEY_FIELDS), "key")
    )
    assert key_client.start_session()["site"] == "default"
    assert key_client.secret not in admin_forms.get("/admin/keys").text
    admin_forms.submit(
        f"/admin/keys/{assert_success(admin.get('/v1/keys'))['items'][0]['id']}/revoke"
    )
    assert_error_response(key_client.get("/v1/sessions"), 401)


def test_site_help_is_saved_by_language_and_blank_restores_default(admin, admin_forms):
    def get_help_text():
        return assert_success(admin.get("/v1/sites/east"))["help"]

    assert admin_forms.submit("/admin/sites", name="east wing").status_code == 422
    admin_forms.submit("/admin/sites", name="east")
    texts = {"help.en": "Call us.", "help.es": " ", "text": "Appelez-nous."}
    invalid_page = admin_forms.submit("/admin/sites/east", **texts, language="French")
    assert invalid_page.status_code == 422
    assert "Appelez-nous." in invalid_page.text
    admin_forms.submit("/admin/sites/east", **texts, language="fr")
    assert "There is a site named" in admin_forms.submit("/admin/sites", name="east").text
    assert get_help_text() == {"en": "Call us.", "fr": "Appelez-nous."}
    admin_forms.submit("/admin/sites/east")
    assert get_help_text() == DEFAULT_HELP
