"""Authorization of every route. `audiences.toml` says who may call each route."""

import re
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from fastapi.routing import iter_route_contexts

from askless.core.secrets import derive_csrf_token
from askless.web import cookies
from askless.web.patient_access import get_page_path
from tests.commands import start_server
from tests.harness import assert_success
from tests.web.clients import create_form_client

pytestmark = pytest.mark.spawn

AUDIENCES = tomllib.loads((Path(__file__).parent / "audiences.toml").read_text())
ADMITTED = {
    route: set(group["admits"]) for group in AUDIENCES.values() for route in group["routes"]
}
PUBLIC = AUDIENCES["public"]["routes"]
SUBJECT = "MRN-4711"
NOTE = {"note": "Seen."}


@pytest.fixture
def alerting(admin):
    """A screener whose first item can alert, so that a session has an alert and is still open."""
    options = [{"value": value, "label": str(value)} for value in (0, 1)]
    items = [{"id": f"i{number}", "text": "Text", "options": options} for number in range(3)]
    items[0]["alert_values"] = [1]
    assert_success(
        admin.post("/v1/instruments", json={"id": "alerting", "title": "Alerting", "items": items})
    )
    fixed = {"engine": "fixed", "instrument": "alerting", "target": {"cutoffs": [2]}}
    admin.publish_screener(
        "alerting", assert_success(admin.post("/v1/calibrations", json=fixed))["id"]
    )


def create_callers(service, session, site):
    """Return one caller of each kind. The token and the link are `session`'s."""
    link = service.create_client()
    link.cookies.set(cookies.PATIENT, session["token"])
    link.csrf = derive_csrf_token(session["token"])
    return {
        "anonymous": service.create_client(),
        "unknown key": service.create_client("ask_key_unknown"),
        "token": service.create_client(session["token"]),
        "link": link,
        "clinic key": service.create_staff_client("clinic", site=site),
        "admin key": service.create_staff_client("admin", site=site),
        "clinic account": create_form_client(service, "clinic", site=site),
        "admin account": create_form_client(service, "admin", site=site),
    }


def call_route(client, route, values, form=None, json=None):
    method, template = route.split()
    path = re.sub(r"\{(\w+)\}", lambda name: values.get(name[1], "0" * 32), template)
    if method == "GET":
        return client.get(path)
    if hasattr(client, "csrf"):
        return client.request(method, path, data={"csrf": client.csrf, **(form or {})})
    return client.request(method, path, json=json or {})


def is_access_denied(reply):
    return (
        reply.status_code in (401, 403)
        or urlsplit(reply.headers.get("location", "")).path == "/sign-in"
    )


def get_page_handle(session):
    return get_page_path(session["token"]).removeprefix("/q/")


@pytest.mark.parametrize("backend", ["sqlite"])
def test_every_route_has_declared_audience(service):
    served_routes = {
        f"{method} {route.path}"
        for route in iter_route_contexts(service.app.routes)
        for method in route.methods - {"HEAD"}
    }
    assert served_routes == ADMITTED.keys()
    assert len(ADMITTED) == sum(len(group["routes"]) for group in AUDIENCES.values())


def test_routes_admit_only_their_audience(service, clinic):
    session = clinic.start_session()
    callers, values = (
        create_callers(service, session, "north"),
        {"handle": get_page_handle(session)},
    )
    admitted = {}
    for route in ADMITTED.keys() - {*PUBLIC, "POST /sign-out"}:
        replies = {name: call_route(client, route, values) for name, client in callers.items()}
        assert not any(reply.is_server_error for reply in replies.values()), route
        admitted[route] = {name for name, reply in replies.items() if not is_access_denied(reply)}
    assert admitted == {route: ADMITTED[route] for route in admitted}
    # It sends everybody to the sign-in page, so only its effect tells them apart.
    sign_out_replies = {
        name: call_route(client, "POST /sign-out", {}) for name, client in callers.items()
    }
    signed_out = {name for name, reply in sign_out_replies.items() if "set-cookie" in reply.headers}
    assert signed_out == ADMITTED["POST /sign-out"]


def test_other_sites_and_patients_cannot_access_session(service, clinic, alerting):
    """The session's own site then makes the same calls, which shows that they are well formed."""
    outsiders = create_callers(
        service, service.create_staff_client("clinic", site="south").start_session(), "south"
    )
    outsiders["neighbour"] = service.create_client(clinic.start_session()["token"])
    del outsiders["admin key"], outsiders["admin account"]
    own_account = create_form_client(service, "clinic", site="north")
    for route in filter(re.compile(r"\{(session|alert)_id\}").search, ADMITTED):
        session = start_alerted_session(clinic, finished="Observation" in route)
        values, bodies = build_route_arguments(session, route)
        for name, outsider in outsiders.items():
            reply = call_route(outsider, route, values, **bodies)
            assert reply.status_code == 404 or is_access_denied(reply), (route, name)
        assert clinic.get_session(session) == session, route
        owner = clinic if "clinic key" in ADMITTED[route] else own_account
        reply = call_route(owner, route, values, **bodies)
        assert reply.status_code in (200, 303), (route, reply.text)
        assert not is_access_denied(reply)


def start_alerted_session(clinic, finished):
    session = assert_success(
        clinic.submit_response(clinic.start_session("alerting", subject=SUBJECT), 1)
    )
    return clinic.complete_session(session) if finished else session


def build_route_arguments(session, route):
    """Return the path values and the bodies with which a route acts on `session`."""
    values = {"session_id": session["id"], "alert_id": session["alerts"][0]["id"], "item": "i0"}
    response = route.endswith("/responses") and {"item": session["item"]["id"], "value": 0}
    return values, {"form": NOTE | {"device": "link", "seen": "alert"}, "json": response}


def test_lists_exclude_other_sites_sessions(service, clinic, alerting):
    session = start_alerted_session(clinic, finished=False)
    other_session = service.create_staff_client("clinic", site="south").start_session()
    outsiders = create_callers(service, other_session, "south")
    del outsiders["admin key"], outsiders["admin account"]
    lists = [
        route
        for route, admitted in ADMITTED.items()
        if route.startswith("GET") and admitted & outsiders.keys()
    ]
    for outsider in outsiders.values():
        shown = [call_route(outsider, route, {"queue": "all"}).text for route in lists]
        shown.append(outsider.get("/v1/sessions", params={"site": "north"}).text)
        shown.append(
            call_route(outsider, "POST /subjects", {}, {"subject": SUBJECT, "site": "north"}).text
        )
        assert session["id"] not in "".join(shown)
    assert other_session["id"] in outsiders["clinic key"].get("/v1/exports/sessions.csv").text


def test_link_answers_only_its_own_session(service, clinic):
    own, other = clinic.start_session(), clinic.start_session()
    link = create_callers(service, own, "north")["link"]
    answer = {"session": other["id"], "item": other["item"]["id"], "value": "1"}
    for route in AUDIENCES["patient_pages"]["routes"]:
        assert (
            call_route(link, route, {"handle": get_page_handle(other)}, answer).status_code == 401
        )
    call_route(link, "POST /q/{handle}/answer", {"handle": get_page_handle(own)}, answer)
    assert clinic.get_session(other)["responses"] == []
    call_route(
        link,
        "POST /q/{handle}/answer",
        {"handle": get_page_handle(own)},
        answer | {"session": own["id"]},
    )
    assert len(clinic.get_session(own)["responses"]) == 1


@pytest.mark.parametrize("backend", ["sqlite"])
def test_server_binds_to_loopback_by_default(settings):
    with start_server(settings, "--no-worker") as server:
        sockets = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
