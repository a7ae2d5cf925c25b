"""Invalid form input never causes a server error."""

import re

import pytest

from tests.web.sample_files import generate_outcome_csv

INVALID_VALUES = (
    "",
    " ",
    "\0",
    "-1",
    "1e308",
    "9" * 30,
    "0001-01-01",
    "a.b",
    "é<b>{0}%s",
    "x" * 300,
)
ITEM_FIELDS = {
    "item": "",
    "items.0.id": "a",
    "items.0.text._": "A",
    "items.0.options._": "0=No\n1=Yes",
}
CALIBRATION_FIELDS = {"aim": "cutoffs", "rule": "bounds", "engine": "fixed", "target.cutoffs": "10"}
VALID_FIELDS_BY_PATH = {
    "/admin/sign-on": {
        "issuer": "https://id.example",
        "client_id": "askless",
        "allow_passwords": "on",
        "rules.0.claim": "groups",
        "rules.0.value": "nurses",
        "rules.0.role": "clinic",
        "rules.0.site": "default",
    },
    "/start": {"subject": "7", "screener0": "phq9", "device": "link", "attempt": "a"},
    "/subjects": {"subject": "7", "site": "default", "cursor": "z"},
    "/schedules/new": {
        **{"subject": "7", "site": "default", "screeners": "phq9", "language": "en"},
        **{"every_days": "14", "count": "2", "first_day": "2030-01-01"},
    },
    "/admin/people": {"name": "N", "username": "n", "role": "clinic", "site": "default"},
    "/admin/keys": {"name": "K", "role": "clinic", "site": "default"},
    "/admin/sites/default": {"language": "fr", "text": "Aide"},
    "/admin/email/default": {},
    "/admin/sites/default/settings": {"time_zone": "UTC"},
    "/admin/webhooks/default": {},
    "/admin/screeners/phq9": {},
    "/admin/exports": {},
    "/admin/calibrations/new?instrument=phq9": CALIBRATION_FIELDS,
}


def is_server_error(page):
    return page.status_code >= 500


@pytest.mark.parametrize("path", VALID_FIELDS_BY_PATH)
def test_form_fields_handle_invalid_values(admin_forms, path):
    field_names = re.findall(
        r'<(?:input|select|textarea)[^>]* name="([^"]+)"', admin_forms.get(path).text
    )
    for name in sorted({*field_names, *VALID_FIELDS_BY_PATH[path]} - {"csrf"}):
        for value in INVALID_VALUES:
            page = admin_forms.post(
                path, data={"csrf": admin_forms.csrf, **VALID_FIELDS_BY_PATH[path], name: value}
            )
            assert not is_server_error(page), (name, value)


def test_audit_filters_handle_invalid_values(admin_forms):
    for name in ("actor", "action", "resource", "since", "until", "cursor"):
        for value in INVALID_VALUES:
            assert not is_server_error(admin_forms.get("/admin/audit", params={name: value})), (
                name,
                value,
            )


def test_editor_rejects_dotted_language_tag(admin_forms):
    form = {
        "id": "x",
        "languages": ["a", "a.b.c"],
        "title.a": "T",
        "title.a.b.c": "T",
        **ITEM_FIELDS,
    }
    assert admin_forms.submit("/admin/instruments", **form).status_code == 422


def test_positive_value_field_handles_invalid_values(admin, admin_forms):
    dataset = admin.create_dataset(generate_outcome_csv(), mapping={"keep": ["diagnosis"]})
    outcome_fields = {
        "aim": "outcome",
        "target.outcome": "diagnosis",
        "rule": "bounds",
        "engine": "tree",
    }
    for value in INVALID_VALUES:
        for path, form in {
            "calibrations/new?": outcome_fields | {"target.positive": value},
            "studies/new?kind=trees&": {"outcome": "diagnosis", "positive": value},
        }.items():
            assert not is_server_error(
                admin_forms.submit(f"/admin/{path}dataset={dataset}", **form)
            ), value
