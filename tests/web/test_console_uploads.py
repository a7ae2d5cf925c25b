"""The upload page, in a real browser."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from playwright.sync_api import expect

from tests.harness import assert_success
from tests.reference import get_reference_path
from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers
from tests.web.browser import UPLOAD, check_page, click_button, click_link, get_url_id, select_file


@pytest.fixture
def backend():
    return "sqlite"


def save_dataset(page, admin):
    click_button(page, "Save the dataset")
    expect(page.get_by_role("link", name="Run a study")).to_be_visible()
    expect(page.get_by_text("The dataset is saved")).to_be_visible()
    return assert_success(admin.get(f"/v1/datasets/{get_url_id(page)}"))


def test_nhanes_missing_codes_are_suggested(admin_page, admin):
    page = admin_page
    page.goto(f"{UPLOAD}?instrument=phq9")
    page.get_by_label("File", exact=True).set_input_files(get_reference_path("exports/DPQ_D.XPT"))
    click_button(page, "Preview")
    expect(page.get_by_label("Means").first).to_have_value("(missing)")
    click_button(page, "Preview again")
    assert save_dataset(page, admin)["complete_rows"] == 4799


def test_unknown_code_gets_one_shared_rule(admin_page, admin):
    page, values = admin_page, generate_phq9_answers(60)
    words = [["loads" if value == 3 else value for value in row] for row in values]
    page.goto(f"{UPLOAD}?instrument=phq9")
    select_file(page, format_as_csv(words))
    click_button(page, "Preview")
    expect(page.get_by_label("The code").first).to_have_value("loads")
    page.get_by_label("Means").first.select_option(label="3 = Nearly every day")
    click_button(page, "Preview again")
    assert save_dataset(page, admin)["mean_score"] == pytest.approx(
        values.sum(axis=1).mean(), abs=0.01
    )


@pytest.mark.parametrize(("answer", "shift"), [("As the instrument does", 0), ("From another", 1)])
def test_possible_offset_requires_choice(admin_page, admin, answer, shift):
    page, values = admin_page, generate_phq9_answers(60).clip(max=2) + 1
    page.goto(f"{UPLOAD}?instrument=phq9")
    select_file(page, format_as_csv(values))
    click_button(page, "Preview")
    expect(page.locator("[name=numbering]:invalid")).to_have_count(2)
    check_page(page, "upload-offset")
    page.get_by_label(answer).check()
    click_button(page, "Preview again")
    expected = (values - shift).sum(axis=1).mean()
    assert save_dataset(page, admin)["mean_score"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("column_count", [1, 9])
def test_confirmed_numbers_are_not_shifted(admin_page, admin, column_count):
    page, values = admin_page, generate_phq9_answers(200).copy()
    values[:, :column_count] = values[:, :column_count].clip(max=2) + 1
    values[5, 8] = 0
    page.goto(f"{UPLOAD}?instrument=phq9")
    select_file(page, format_as_csv(values))
    click_button(page, "Preview")
    page.get_by_label("As the instrument does").check()
    click_button(page, "Preview again")
    dataset = save_dataset(page, admin)
    assert dataset["complete_rows"] == 200
    assert dataset["mean_score"] == pytest.approx(values.sum(axis=1).mean(), abs=0.01)


def test_suggested_skip_requires_checkbox(admin_page, admin):
    page, rows = admin_page, generate_phq9_answers(60).tolist()
    page.goto(f"{UPLOAD}?instrument=phq9")
    select_file(page, format_as_csv([*rows[:30], range(40, 49), *rows[30:]]))
    click_button(page, "Preview")
    page.get_by_role("checkbox", name="Leave out row 32").check()
    check_page(page, "upload-skip-row")
    click_button(page, "Preview again")
    assert save_dataset(page, admin)["rows"] == 60


def test_kept_column_name_may_contain_markup(admin_page, admin):
    page, rows = admin_page, [[*row, n % 2] for n, row in enumerate(generate_phq9_answers(60))]
    page.goto(f"{UPLOAD}?instrument=phq9")
    select_file(page, format_as_csv(rows, [*PHQ9_ITEMS, '"Seen by\r\n a <b>doctor</b>?"']))
    click_button(page, "Preview")
    page.get_by_text("Other columns to keep").click()
    page.get_by_role("checkbox", name="<b>doctor</b>").check()
    click_button(page, "Save the dataset")
    expect(page.get_by_text("You changed something")).to_be_visible()
    expect(page.get_by_role("checkbox", name="<b>doctor</b>")).to_be_checked()
    assert len(save_dataset(page, admin)["kept"]) == 1


def test_plain_table_keeps_numeric_columns(admin_page, admin):
    page = admin_page
    page.goto(UPLOAD)
    select_file(
        page, format_as_csv([[f"P{n}", n, n % 2] for n in range(30)], ["who", "age", "case"])
    )
    page.get_by_label("Instrument that was answered").select_option("(none)")
    click_button(page, "Preview")
    click_button(page, "Preview again")
    assert [kept["column"] for kept in save_dataset(page, admin)["kept"]] == ["age", "case"]
    expect(page.get_by_role("link", name="Calibrate", exact=True)).to_have_count(0)
    check_page(page, "dataset-plain")


def test_drafted_instrument_reads_its_source_file(admin_page, admin):
    page, file = admin_page, get_reference_path("exports/text_labels_phq9.csv")
    page.goto("/admin/instruments/new/file")
    page.get_by_label("File", exact=True).set_input_files(file)
    click_button(page, "Make a draft")
    page.get_by_label("Short name").fill("drafted")
    check_page(page, "instrument-draft")
    click_button(page, "Save the instrument")
    click_link(page, "Upload responses")
    page.get_by_label("File", exact=True).set_input_files(file)
    click_button(page, "Preview")
    assert save_dataset(page, admin)["rows"] == 682


def preview_file(page, content, name="responses.csv"):
    page.goto(f"{UPLOAD}?instrument=phq9")
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.get_by_label("File", exact=True).set_input_files(file)
    click_button(page, "Preview")


def test_preview_shows_code_label_and_option(admin_page, admin, tmp_path):
    page, values = admin_page, generate_phq9_answers(60)
    labels = {item: {3: "Never", 2: "Rarely", 1: "Often", 0: "Always"} for item in PHQ9_ITEMS}
    frame = pd.DataFrame(3 - values, columns=PHQ9_ITEMS)
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels)
    preview_file(page, (tmp_path / "a.sav").read_bytes(), "a.sav")
    expect(page.get_by_text('It reads "3" = "Never" as 0 in 9 columns')).to_be_visible()
    check_page(page, "upload-labels")
    click_button(page, "Preview again")
    expect(page.get_by_text("3 “Never” → 0 Not at all")).to_have_count(9)
    check_page(page, "upload-codes")
    assert save_dataset(page, admin)["mean_score"] == pytest.approx(values.sum(axis=1).mean())


def test_encoding_can_be_changed(admin_page, admin):
    page, rows = admin_page, [[*row, "Plzeň"] for row in generate_phq9_answers(20)]
    preview_file(page, format_as_csv(rows, [*PHQ9_ITEMS, "city"]).encode("cp1250"))
    page.get_by_text("Other columns to keep").click()
    page.get_by_role("checkbox", name="city").check()
    click_button(page, "Preview again")
    expect(page.get_by_text("ambiguous encoding")).to_be_visible()
    page.get_by_label("Text encoding").fill("klingon")
    click_button(page, "Preview again")
    expect(page.get_by_text("not the name of a text encoding")).to_be_visible()
    page.get_by_label("Text encoding").fill("windows-1250")
    click_button(page, "Preview again")
    assert save_dataset(page, admin)["kept"][0]["values"][0]["value"] == "Plzeň"


@pytest.mark.parametrize(("choice", "respondents"), [(None, 40), ("(independent)", None)])
def test_repeated_respondents_require_choice(admin_page, admin, choice, respondents):
    page, rows = admin_page, [[n, *row] for n, row in enumerate(generate_phq9_answers(40))] * 2
    preview_file(page, format_as_csv(rows, ["patient", *PHQ9_ITEMS]).encode())
    expect(page.get_by_label("Respondent", exact=True)).to_have_value("patient")
    check_page(page, "upload-repeats")
    if choice:
        page.get_by_label("Respondent", exact=True).select_option(choice)
    click_button(page, "Preview again")
    assert save_dataset(page, admin)["respondents"] == respondents


@pytest.mark.parametrize("moved_count", [1, 30])
def test_item_can_have_several_columns(admin_page, admin, moved_count):
    page, values = admin_page, generate_phq9_answers(60)
    rows = np.c_[values, np.full(60, "", object)]
    rows[:moved_count, [3, 9]] = rows[:moved_count, [9, 3]]
    preview_file(page, format_as_csv(rows, [*PHQ9_ITEMS, "edited"]).encode())
    if moved_count == 1:  # too few rows for a suggestion
        page.get_by_text("The column of each item").click()
        page.get_by_label("Add a column to item").select_option(label="phq4")
        page.get_by_label("Column to add").select_option("edited")
    else:
        expect(page.get_by_label("phq4, also in")).to_have_value("edited")
        check_page(page, "upload-two-columns")
    click_button(page, "Preview again")
    expect(page.get_by_text("and 1 more")).to_be_visible()
    assert save_dataset(page, admin)["complete_rows"] == 60
