import pytest

from askless.instruments.importing.drafting import draft_instrument
from askless.instruments.importing.redcap import import_redcap_form
from askless.tabular.errors import FileImportError
from tests.reading.helpers import ANSWERS, TABLE, prepend_column, replace_cell
from tests.reading.writers import IDS, LABELS, TEXTS

DICTIONARY = [
    "field_name",
    "form_name",
    "section_header",
    "field_type",
    "field_label",
    "select_choices_or_calculations",
    "branching_logic",
]
CHOICES = "0, No, never | 2, Yes, often | 99, Prefer not to answer"


def build_field(name, field_type="radio", definition=CHOICES, branching="", form="mood"):
    return [name, form, "", field_type, f"<p>About {name} &amp; you</p>", definition, branching]


@pytest.fixture
def import_form(reader):
    def import_fields(*fields, form="mood"):
        return import_redcap_form(
            reader.save_file([DICTIONARY, *fields]), "d.csv", form, "new"
        ).instrument

    return import_fields


@pytest.fixture
def draft_rows(reader):
    return lambda rows: draft_instrument(reader.save_file(rows), "clinic.csv", "new").instrument


def list_options(item):
    return [(option.value, option.label) for option in item.options]


def test_single_choice_fields_become_items(import_form):
    other_fields = [
        build_field("name", "text", ""),
        build_field("x", "checkbox"),
        build_field("y", form="other"),
    ]
    first, second = import_form(
        build_field("a"), build_field("b", "yesno", ""), *other_fields
    ).items
    assert (first.text, list_options(first)) == (
        "About a & you",
        [(0, "No, never"), (2, "Yes, often")],
    )
    assert list_options(second) == [(1, "Yes"), (0, "No")]


def test_calculation_selects_scored_fields(import_form):
    total = build_field("total", "calc", "sum([a], [c])")
    items = import_form(build_field("a"), build_field("b"), build_field("c"), total).items
    assert [item.scored for item in items] == [True, False, True]


def test_subtracted_field_is_reversed(import_form):
    total = build_field("total", "calc", "[a] + (2 - [b]) + 12 - [c]")
    instrument = import_form(build_field("a"), build_field("b"), build_field("c"), total)
    assert [item.reverse for item in instrument.items] == [False, True, True]
    assert instrument.get_score().offset == 10


def test_not_applicable_choice_is_dropped(import_form):
    (item,) = import_form(build_field("a", definition="0, No | 1, Yes | 9, Does not apply")).items
    assert item.values == (0, 1)


def test_follow_ups_and_unordered_choices_are_unscored(import_form):
    items = import_form(
        build_field("a"),
        build_field("b", branching="[a] > 0"),
        build_field("c", definition="l, Left | r, Right"),
        build_field("d", definition="y, Yes | n, No"),
    ).items
    assert [item.scores for item in items] == [(0, 2), (0, 0), (0, 0), (1, 0)]


def test_unknown_form_error_lists_forms(import_form):
    with pytest.raises(FileImportError, match='"mood", "sleep"'):
        import_form(build_field("a"), build_field("b", form="sleep"), form="diet")


def test_invalid_dictionary_is_rejected(import_form):
    with pytest.raises(FileImportError, match="option value 1 more than once"):
        import_form(build_field("a", definition="1, Yes | 1, No"))


def test_response_file_is_rejected_as_dictionary(reader):
    with pytest.raises(FileImportError, match="data dictionary"):
        import_redcap_form(reader.save_file(TABLE), "d.csv", "mood", "new")


def test_draft_excludes_personal_columns(draft_rows):
    rows = prepend_column("sex", [1, 2] * 20, replace_cell(3, 0, 9))
    instrument = draft_rows(prepend_column("nurse", ["Jo Secret", "Al Secret"] * 20, rows))
    assert [(item.id, item.values) for item in instrument.items] == [(i, (0, 1, 2, 3)) for i in IDS]
    assert "Secret" not in instrument.model_dump_json()


def test_draft_orders_known_labels_and_reads_source_file(reader, draft_rows):
    rows = [TEXTS, *([LABELS[value] for value in row] for row in ANSWERS)]
    instrument = draft_rows(rows)
    assert [item.text for item in instrument.items] == TEXTS
    assert reader.read_answers(rows, instrument) == ANSWERS


def test_draft_leaves_unordered_labels_unscored(draft_rows):
    rows = [IDS, *([("nie", "selten", "oft", "immer")[value] for value in row] for row in ANSWERS)]
    assert not any(item.scored for item in draft_rows(rows).items)


def test_draft_rejects_file_without_items(draft_rows):
    with pytest.raises(FileImportError, match="share a few answers"):
        draft_rows([["name", "age"], ["Jo", 31], ["Al", 45]])
