"""REDCap's formulas and branching logic are reproduced exactly, or left out with their cause."""

import csv
import zipfile
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from askless.instruments.importing.redcap import import_redcap_form
from askless.instruments.importing.redcap_syntax import compile_expression
from askless_engines.data.instrument import Instrument
from askless_engines.data.score_values import Scorer
from tests.harness import assert_success
from tests.instruments.reference_scoring import (
    assert_same_scores,
    assert_unscored,
    list_bands,
    list_conditions,
)
from tests.reference import get_reference_path

COLUMNS = {
    "field_name": "",
    "form_name": "mood",
    "section_header": "",
    "field_type": "radio",
    "field_label": "Statement",
    "select_choices_or_calculations": "",
    "branching_logic": "",
    "field_annotation": "",
}
CHOICES = "0, Never | 1, Sometimes | 2, Often | 3, Always"


def build_field(name, choices=CHOICES, **columns):
    return COLUMNS | {"field_name": name, "select_choices_or_calculations": choices} | columns


def build_calculation(formula, name="total"):
    return build_field(name, formula, field_type="calc")


def build_text_calculation(formula, name="level"):
    annotation = f"@READONLY @CALCTEXT({formula}) @HIDDEN"
    return build_field(name, "", field_type="text", field_annotation=annotation)


FIELDS = [build_field(name) for name in "abc"]
TOTAL = build_calculation("sum([a], [b], [c])")


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("redcap") / "dictionary.csv"


@pytest.fixture(scope="module")
def import_fields(path):
    def import_form(*fields):
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([COLUMNS, *(field.values() for field in fields)])
        return import_redcap_form(path, path.name, None, None)

    return import_form


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * 3 - 4 / 2 - 1", 4),
        ("-(2)^(2)", -4),
        ("[two] = '2' AND [word] <> 'x' && true", 1),
        ("[blank] = 0 or [blank] < 1 || [blank] <> ''", 0),
        ("[blank] + 1", None),
        ("1 / 0", None),
        ("mean([blank], [two], 4)", 3),
        ("sum([blank])", None),
        ("round(2.5) + round(1.005, 2) + roundup(0.1) + rounddown(0.9)", 5.01),
        ("# it's a comment\nIf([word] = 'yes', 'a # b', '') // another", "a # b"),
    ],
)
def test_expression_has_known_value(text, expected):
    expression, _ = compile_expression(text)
    assert expression({"two": 2.0, "word": "yes"}) == pytest.approx(expected)


FORMULAS = {
    "sum([a], [b], [c]) * 4": lambda *values: 4 * sum(values),
    "mean([a], [b], [c])": lambda *values: sum(values) / 3,
    "100 - ([a] + [b] + [c]) * 100 / 9": lambda *values: 100 - sum(values) * 100 / 9,
    "[a] / 2 + 3 * [b] + 7": lambda a, b, c: a / 2 + 3 * b + 7,
    "([a] >= 2) + ([b] >= 3) + min([c], 1)": lambda a, b, c: (a >= 2) + (b >= 3) + (c > 0),
    "mean(if([a] > 1, 1, 0), [b], [c] ^ 2)": lambda a, b, c: ((a > 1) + b + c * c) / 3,
    "if([a] <> '' and [b] <> '', [a] + [b], '')": lambda a, b, c: a + b,
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_formula_is_reproduced(import_fields, formula):
    instrument = import_fields(*FIELDS, build_calculation(formula)).instrument
    assert_same_scores(instrument, FORMULAS[formula])


def test_mean_and_multiplier_keep_the_codes(import_fields):
    instrument = import_fields(*FIELDS, build_calculation("mean([a], [b], [c]) * 25")).instrument
    assert (instrument.scores[0].method, instrument.scores[0].multiplier) == ("mean", 25)
    assert all(option.score is None for item in instrument.items for option in item.options)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    tables=st.lists(st.permutations([-2, 0, 0.5, 3]), min_size=3, max_size=3),
    divisor=st.sampled_from([1, -1, 3, 7, 0.25]),
    offset=st.integers(-5, 5),
    enabling=st.integers(1, 3),
)
def test_any_gated_table_is_reproduced(import_fields, tables, divisor, offset, enabling):
    terms = [
        f"if([{name}] = {value}, {score}, 0)"
        for name, table in zip("abc", tables, strict=True)
        for value, score in enumerate(table)
    ]
    gated = build_field("c", branching_logic=f"[a] >= {enabling}")
    formula = build_calculation(f"sum({', '.join(terms)}) / {divisor} + {offset}")

    def compute_expected(a, b, c):
        total = tables[0][a] + tables[1][b] + (tables[2][c] if a >= enabling else 0)
        return total / divisor + offset

    assert_same_scores(import_fields(*FIELDS[:2], gated, formula).instrument, compute_expected)


UNSUPPORTED_FORMULAS = {
    "[a] * [b] + [c]": "not a sum or mean",
    "max([a], [b]) + [c]": "not a sum or mean",
    "round(mean([a], [b], [c]), 1)": "not a sum or mean",
    "[a] + [b] + [age]": "uses [age], which is not an item",
    "[a] + [baseline_arm_1][b]": "not an item",
    "[a] + [total]": "depends on itself",
    "[a] + datediff([b], 'today')": "datediff() is not supported",
    "[a] + __import__('os').getpid()": "syntax is invalid",
    "if([a], 1)": "with 2 arguments",
    "[b] / [a]": "not a number",
    "[a] + 9 ^ (9 ^ (9 ^ 9))": "not a number",
    "[a] + [b] * 100000": "exceeds a limit",
    "(" * 51 + "[a]" + ")" * 51: "the limit is 50",
    "[a] + " * 9_000 + "1": "the limit is 50,000",
}


@pytest.mark.parametrize("formula", UNSUPPORTED_FORMULAS, ids=range(len(UNSUPPORTED_FORMULAS)))
def test_unsupported_formula_leaves_items_unscored(import_fields, formula):
    result = import_fields(*FIELDS, build_calculation(formula))
    assert_unscored(result, UNSUPPORTED_FORMULAS[formula])


@pytest.mark.parametrize("template", ["min({0}, 59)", "max({0}, 1)", "if({0} = 41, 0, {0})"])
def test_rare_exception_in_long_form_is_detected(import_fields, template):
    names = [f"q{number}" for number in range(20)]
    total = " + ".join(f"[{name}]" for name in names)
    result = import_fields(*map(build_field, names), build_calculation(template.format(total)))
    assert_unscored(result, "not a sum or mean")


def test_formulas_become_scores_with_total_first(import_fields):
    result = import_fields(
        *FIELDS,
        build_calculation("([a] + [b]) * 2", "part"),
        build_calculation("[part] / 2 + [c]"),
        build_calculation("if([c] > 0, 1, 0)", "flag"),
        build_calculation("datediff([dob], 'today', 'y')", "age"),
    )
    assert [(s.id, s.items, s.multiplier) for s in result.instrument.scores] == [
        ("total", ("a", "b", "c"), 1),
        ("part", ("a", "b"), 2),
    ]
    for part in ("'flag' is left out: it scores 'c' differently", "'age' is left", "`direction`"):
        assert part in " ".join(result.warnings)


def test_calctext_gives_bands_or_a_score(import_fields):
    result = import_fields(
        *FIELDS,
        build_text_calculation("sum([a], [b], [c]) * 2", "total"),
        build_text_calculation("if([a] > 0, 'Some', 'None')", "other"),
        build_text_calculation("if([total] > 12, 'High (act)', if([total] >= 6, 'Raised', ''))"),
    )
    assert list_bands(result.instrument.scores[0]) == [(6, "Raised"), (14, "High (act)")]
    assert "'other' is left out: its text is not a function" in " ".join(result.warnings)


def test_bands_of_long_gated_form_start_exactly(import_fields):
    names = [f"q{number}" for number in range(20)]
    instrument = import_fields(
        build_field("gate", field_type="yesno"),
        *(build_field(name, branching_logic="[gate] = '1'") for name in names),
        build_calculation(f"sum(0, {', '.join(f'[{name}]' for name in names)})"),
        build_text_calculation("if([total] < 2, 'Low', if([total] < 59, 'Middle', 'Top'))"),
    ).instrument
    assert list_bands(instrument.scores[0]) == [(0, "Low"), (2, "Middle"), (59, "Top")]


def test_branching_logic_becomes_gates(import_fields):
    logic = [
        "",
        "[q0] > 1",
        "[q0] > 1 and [q1] = '3'",
        "[q0] = 1 or [q1] = 1",
        "[q5] = 1",
        "[x(1)]",
    ]
    fields = [build_field(f"q{n}", branching_logic=each) for n, each in enumerate(logic)]
    result = import_fields(*fields)
    assert list_conditions(result.instrument) == [None, ("q0", (2, 3)), ("q1", (3,)), *[None] * 3]
    assert sum("asked of everyone" in warning for warning in result.warnings) == 3


def test_sum_that_is_blank_behind_gate_has_warning(import_fields):
    gated = build_field("b", branching_logic="[a] > 0")
    result = import_fields(FIELDS[0], gated, build_calculation("[a] + [b]"))
    assert_same_scores(result.instrument, lambda a, b: a + (b if a > 0 else 0))
    assert "'total' is blank when an item is not asked" in " ".join(result.warnings)


def test_score_of_item_with_lost_condition_is_left_out(import_fields):
    gated = build_field("c", branching_logic="[a] > 0 or [b] > 0")
    assert_unscored(import_fields(*FIELDS[:2], gated, TOTAL), "whose condition is left out")


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("[a]", {0: 0, 1: 1}),
        ("if([a] = 99, '', [a]) + 0", {0: 0, 1: 1}),
        ("if([a] = 99, 0, [a])", {0: 0, 1: 1, 99: 0}),
    ],
)
@pytest.mark.parametrize("label", ["Don't know", "Keine Angabe"])
def test_missing_code_stays_only_if_formula_scores_it(import_fields, term, expected, label):
    field = build_field("a", f"0, No | 1, Yes | 99, {label}")
    item = import_fields(field, FIELDS[1], build_calculation(f"{term} + [b]")).instrument.items[0]
    assert dict(zip(item.values, item.scores, strict=True)) == expected


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ((0, 1, 2, 7, 9), (0, 1, 2)),
        ((-9, -1, 0, 1), (-1, 0, 1)),
        ((-1, 0, 1, 2), (0, 1, 2)),
        ((0, 33, 66, 99), (0, 33, 66, 99)),
        ((*range(10), 88), tuple(range(10))),
    ],
)
def test_codes_outside_scale_are_dropped_without_formula(import_fields, codes, expected):
    field = build_field("a", " | ".join(f"{code}, Level {code}" for code in codes))
    assert import_fields(field).instrument.items[0].values == expected


def test_high_code_of_self_harm_answer_is_kept(import_fields):
    field = build_field("a", "0, No | 1, Once | 9, Daily | 99, ?", field_label="Suicidal thoughts?")
    other = build_field("b", "0, None | 1, Worry | 88, Self-harm")
    items = import_fields(field, other).instrument.items
    assert [(item.values, item.alert_values) for item in items] == [
        ((0, 1, 9), (1, 9)),
        ((0, 1, 88), (88,)),
    ]


def test_hidden_fields_and_choices_are_left_out(import_fields):
    result = import_fields(
        build_field("a", field_annotation="@HIDDEN-PDF @HIDECHOICE='2,3'"),
        build_field("b", field_annotation="@HIDDEN-SURVEY", field_label="Thoughts of suicide"),
    )
    assert [(item.id, item.values) for item in result.instrument.items] == [("a", (0, 1))]
    assert "self-harm, but is left out: it is hidden" in " ".join(result.warnings)


def test_each_item_keeps_its_section_header(import_fields):
    instrument = import_fields(
        build_field("note", "", field_type="descriptive", section_header="<b>Today:</b>"),
        *FIELDS[:2],
        build_field("c", section_header="Last year:"),
    ).instrument
    assert instrument.instructions is None
    assert [item.text for item in instrument.items] == [
        *["Today: Statement"] * 2,
        "Last year: Statement",
    ]


def test_instrument_zip_is_read(import_fields, path, tmp_path):
    expected = import_fields(*FIELDS)
    with zipfile.ZipFile(tmp_path / "mood.zip", "w") as archive:
        archive.writestr("OriginID.txt", "example.invalid")
        archive.write(path, "instrument.csv")
    assert import_redcap_form(tmp_path / "mood.zip", "mood.zip", None, None) == expected


# Each total is a function of the options' indices.
FAULT_FORMS = {
    ("formulas.csv", "yesno"): lambda a, b, c: (a == 0) + (b == 1) + (c == 0),
    ("formulas.csv", "nested"): lambda a, b, c: a + b + 3 - c,
    ("formulas.csv", "absolute"): lambda a, b, c: a + b + 3 - c,
    ("formulas.csv", "shifted"): lambda a, b, c: a + b + 3 - c,
    ("formulas.csv", "doubled"): lambda *indices: 2 * sum(indices),
    ("formulas.csv", "binary"): lambda *indices: sum(index > 1 for index in indices),
    ("missing-codes.csv", "english"): lambda *indices: sum(indices),
    ("missing-codes.csv", "spanish"): lambda *indices: sum(indices),
    ("word-codes.csv", "voice"): lambda *indices: sum(indices),
    ("instrument.zip", "mood"): lambda *indices: sum(indices),
}


def test_reference_forms_give_their_formulas_total(admin):
    for (name, form), compute_total in FAULT_FORMS.items():
        files = {"file": (name, get_reference_path(f"faults/redcap-{name}").read_bytes())}
        response = admin.post("/v1/instruments/redcap", files=files, data={"form": form})
        reply = assert_success(response)
        instrument = Instrument(**assert_success(admin.post("/v1/instruments", json=reply), 201))
        items, scorer = instrument.items, Scorer(instrument)
        assert max(value for item in items for value in item.values) < 5
        for indices in product(*(range(len(item.options)) for item in items)):
            values = {item.id: item.values[n] for item, n in zip(items, indices, strict=True)}
            assert scorer.evaluate_scores(values)[0].score == compute_total(*indices), form
        admin.publish_fixed_screener(form, target={"cutoffs": [2]})
        for indices in ((0, 1, 1), (1, 0, 0)):
            values = {item.id: item.values[n] for item, n in zip(items, indices, strict=True)}
            session = admin.complete_session(admin.start_session(form, full_form=True), **values)
            assert session["decision"]["score"] == compute_total(*indices), form


@pytest.mark.parametrize(
    ("form", "maximums"),
    [
        ("q_generic_voice_handicap_index_vhi10", [4] * 10),
        ("d_neuro_huntingtons_disease", [3, 3, 2, 3, 2]),
    ],
)
def test_reference_dictionary_has_its_formulas_scores(form, maximums):
    path = get_reference_path("exports/redcap_dictionary_bridge2ai.csv")
    items = import_redcap_form(path, path.name, form, None).instrument.items
    assert [max(item.scores) for item in items if item.scored] == maximums
