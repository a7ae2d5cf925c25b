"""Every importer marks an item about suicide or self-harm. The wording is invented."""

import csv
import io
import json
import re

import pandas as pd
import pyreadstat
import pytest

from askless.instruments.importing.drafting import draft_instrument
from askless.instruments.importing.redcap import import_redcap_form
from askless_engines.data.instrument import Instrument
from tests.harness import assert_success
from tests.reference import get_reference_path
from tests.web.clients import create_form_client, read_field

TEXTS = ["Slept badly", "Felt tense", "Thought about ending your life"]
DICTIONARY = f"""\
field_name,form_name,section_header,field_type,field_label,select_choices_or_calculations,\
branching_logic
q1,mood,,yesno,{TEXTS[0]},,
q2,mood,,yesno,{TEXTS[1]},,
q3,mood,,radio,{TEXTS[2]},"1, Yes | 2, No | 9, No sabe",
q4,mood,,checkbox,Which kinds of self-harm?,"1, First | 2, Second",
"""
RESPONSES = ",".join(TEXTS) + ",suicide_plan\nYes,No,Yes,5\nNo,Yes,No,6\n"
OPTIONS = [{"valueInteger": 1}, {"valueInteger": 0}]
QUESTIONNAIRE = {
    "resourceType": "Questionnaire",
    "id": "mood",
    "item": [
        {"linkId": f"q{number}", "type": "choice", "text": text, "answerOption": OPTIONS}
        for number, text in enumerate(TEXTS, 1)
    ],
}
LABELS = [{"value": 0, "label": "No"}, {"value": 1, "label": "Yes"}]
EXPORTED_INSTRUMENT = {
    "id": "mood",
    "title": "Mood",
    "items": [{"id": f"q{n}", "text": text, "options": LABELS} for n, text in enumerate(TEXTS, 1)],
}
MARKED_WARNING = "is about suicide or self-harm"


@pytest.fixture
def backend():
    return "sqlite"


def get_alert_values(result):
    return {item.id: item.alert_values for item in result.instrument.items if item.alert_values}


@pytest.mark.parametrize(
    ("route", "content", "omitted_name"),
    [("redcap", DICTIONARY, "q4"), ("draft", RESPONSES, "suicide_plan")],
    ids=["redcap", "draft"],
)
def test_api_reply_has_warnings_that_create_ignores(admin, route, content, omitted_name):
    reply = assert_success(
        admin.post(f"/v1/instruments/{route}", files={"file": ("a.csv", content)})
    )
    assert [item["alert_values"] for item in reply["items"]] == [[], [], [1]]
    marked_warning, omitted_warning, *_ = reply["warnings"]
    assert f"'q3' {MARKED_WARNING}" in marked_warning
    assert re.search(f"'{omitted_name}' .* is left out", omitted_warning)
    stored = assert_success(admin.post("/v1/instruments", json=reply), 201)
    assert stored | {"warnings": reply["warnings"]} == reply
    assert "warnings" not in stored
    assert assert_success(admin.post("/v1/instruments", json=stored), 201) == stored
    assert Instrument.model_validate_json(json.dumps(reply)).model_dump(mode="json") == stored


def test_omitted_field_with_self_harm_option_is_reported(tmp_path):
    field = 'q5,mood,,checkbox,Which apply?,"1, Poor sleep | 2, Thoughts of suicide",\n'
    (tmp_path / "a.csv").write_text(DICTIONARY + field)
    warnings = import_redcap_form(tmp_path / "a.csv", "a.csv", "mood", None).warnings
    assert "'q5' is about suicide or self-harm, but is left out" in " ".join(warnings)


def test_fhir_import_marks_item_by_wording(admin):
    response = admin.post("/fhir/Questionnaire", json=QUESTIONNAIRE)
    assert_success(response, 201)
    assert f"'q3' {MARKED_WARNING}" in response.text
    stored = assert_success(admin.get(response.links["alternate"]["url"]))
    assert [item["alert_values"] for item in stored["items"]] == [[], [], [1]]


def test_console_marks_item_from_every_source(service):
    client = create_form_client(service, "admin")
    for source, filename, content in (
        ("redcap", "a.csv", DICTIONARY),
        ("responses", "a.csv", RESPONSES),
        ("fhir", "a.json", json.dumps(QUESTIONNAIRE)),
        ("askless", "a.json", json.dumps(EXPORTED_INSTRUMENT)),
    ):
        files = {"file": (filename, content)}
        page = client.submit("/admin/instruments/new/file", files, source=source)
        assert MARKED_WARNING in page.text, source
        assert read_field(page, "items.2.alert_values") == "1", source


def test_draft_uses_each_columns_own_value_labels(tmp_path):
    ascending, descending = {0: "No", 1: "Yes"}, {0: "Yes", 1: "No"}
    pyreadstat.write_sav(
        pd.DataFrame({name: [0, 1] for name in ("q1", "q2", "q3")}),
        tmp_path / "a.sav",
        column_labels=TEXTS,
        variable_value_labels={"q1": ascending, "q2": ascending, "q3": descending},
    )
    assert get_alert_values(draft_instrument(tmp_path / "a.sav", "a.sav", "new")) == {"q3": (0,)}


def test_reference_dictionary_has_exactly_three_self_harm_items(tmp_path):
    with get_reference_path("exports/redcap_dictionary_bridge2ai.csv").open(
        encoding="utf-8-sig"
    ) as file:
        header, *rows = csv.reader(file)
    alert_values = {}
    forms = {row[1] for row in rows if row[3] in ("radio", "dropdown") and "|" in row[5]}
    for form in forms - {"acoustic_task"}:  # its only choice field has one real answer
        content = io.StringIO()  # one form to a file, which avoids parsing all forms each time
        csv.writer(content).writerows([header, *(row for row in rows if row[1] == form)])
        (tmp_path / "form.csv").write_text(content.getvalue())
        alert_values |= get_alert_values(
            import_redcap_form(tmp_path / "form.csv", "a.csv", form, None)
        )
    assert alert_values == {
        "peds_phqa_thoughts_death": (1, 2, 3),
        "thoughts_death": (1, 2, 3),
        "self_harm": (1, 2, 3, 4),
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("exports/DPQ_D.XPT", {"DPQ090": (1, 2, 3)}),
        ("exports/spss_nhanes_DPQ_G.sav", {"DPQ090": (1, 2, 3)}),
        ("exports/text_labels_phq9.csv", {"q9": (1, 2, 3)}),
        ("faults/labels-descending.sav", {"phq9": (0, 1, 2)}),
        ("faults/redcap-repeating-form.csv", {"phq9_9": (1, 2, 3)}),
        ("exports/qualtrics_panas_mcsd.csv", {}),
        ("exports/spss_efc_cope_usermissing.sav", {}),
        ("banks/dass42.csv", {}),
    ],
)
def test_drafts_of_reference_files(name, expected):
    path = get_reference_path(name)
    assert get_alert_values(draft_instrument(path, path.name, "new")) == expected
