import csv
import io

import pytest

from askless_engines.report import Table
from askless_engines.report.formatting import (
    escape_formula,
    format_cell,
    format_magnitude,
    format_rows,
    to_csv,
)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\tx", "\rx", "  =1", "\uff1d1"])
def test_formula_text_is_escaped(text):
    assert escape_formula(text) == "'" + text


@pytest.mark.parametrize("cell", [-1, -0.5, None, "", "a=b", "0-4", "Sueño"])
def test_other_cells_are_not_escaped(cell):
    assert escape_formula(cell) == cell


def test_csv_keeps_precision_and_escapes_headers():
    table = Table(title="", columns=("=a", "b"), rows=(('x,"y"\nz', -1 / 3), (None, 2)))
    assert list(csv.reader(io.StringIO(to_csv(table)))) == [
        ["'=a", "b"],
        ['x,"y"\nz', "-0.3333333333333333"],
        ["", "2"],
    ]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (None, "\N{EN DASH}"),
        ("text", "text"),
        (10342, "10,342"),
        (0.94712, "0.947"),
        (4.256, "4.26"),
        (-53696.85, "-53,696.8"),
        (0.00002, "2.0e-05"),
        (-0.0, "0.000"),
    ],
)
def test_cells_are_rounded_for_display(cell, expected):
    assert format_cell(cell) == expected


@pytest.mark.parametrize(
    ("proportion", "expected"),
    [
        (0.0, "0%"),
        (0.00001, "<0.01%"),
        (0.0025, "0.25%"),
        (0.128, "12.8%"),
        (0.9996, "99.96%"),
        (0.999999, ">99.99%"),
        (1, "100%"),
    ],
)
def test_percentage_never_rounds_to_0_or_100(proportion, expected):
    assert format_cell(proportion, percent=True) == expected


def test_only_percent_columns_are_percentages():
    table = Table(title="", columns=("Kappa", "Missed"), rows=((0.5, 0.5),), percent=("Missed",))
    assert format_rows(table) == [["0.500", "50.0%"]]


@pytest.mark.parametrize(
    ("value", "expected"),
    [(0.0, "0"), (5.1e-16, "<0.001"), (0.0123456, "0.012"), (2.2, "2.20"), (12345.6, "12,345.6")],
)
def test_magnitude_has_no_exponent(value, expected):
    assert format_magnitude(value) == expected
