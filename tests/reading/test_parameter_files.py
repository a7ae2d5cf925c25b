"""Reading files of published item parameters."""

import numpy as np
import pandas as pd
import pytest

from askless.calibrations.published.reader import read_parameter_file
from askless.calibrations.published.table import Conventions
from askless.tabular.saved_file import SavedFile
from askless_engines.core.errors import InputError
from tests.reference import build_numbered_instrument, get_reference_path

INSTRUMENT = build_numbered_instrument({"q1": range(3), "q2": range(2)}, q2={"aliases": ["sad"]})
EXPECTED = [1.7, -1, 0.5, 3.4, 0.25]
GRADED = {"model": "graded", "form": "threshold", "scaling": "logistic"}
PARTIAL_CREDIT = GRADED | {"model": "partial_credit"}
MOD2VALUES = """"","group","item","class","name","parnum","value"
"1","all","q1","graded","a1",1,1.7
"2","all","q1","graded","d1",2,1.7
"3","all","q1","graded","d2",3,-0.85
"4","all","q2","dich","a1",4,3.4
"5","all","q2","dich","d",5,-0.85
"6","all","q2","dich","g",6,0
"7","all","q2","dich","u",7,1
"8","all","GROUP","GroupPars","MEAN_1",8,0
"9","all","GROUP","GroupPars","COV_11",9,1
"""
# The text, the model, and the conventions that the file leaves unknown.
LAYOUTS = {
    "mirt_graded": (
        '"","a1","d1","d2","d","g","u"\n"q1",1.7,1.7,-0.85,NA,NA,NA\n"q2",3.4,NA,NA,-0.85,0,1',
        "graded",
        {},
    ),
    "mirt_gpcm": (
        '"","a1","ak0","ak1","ak2","d0","d1","d2"\n'
        '"q1",1.7,0,1,2,0,1.7,0.85\n"q2",3.4,0,1,NA,0,-0.85,NA',
        "partial_credit",
        {},
    ),
    "mirt_write_table": ('"a1" "d1" "d2"\n"q1" 1.7 1.7 -0.85\n"q2" 3.4 -0.85 NA', "graded", {}),
    "mirt_whole_list": (
        ",items.a1,items.d1,items.d2,means,F1\nq1,1.7,1.7,-0.85,0,1\nq2,3.4,-0.85,NA,0,1",
        "graded",
        {},
    ),
    "mirt_mod2values": (MOD2VALUES, "graded", {}),
    "mirt_irtpars": (
        ",a,b1,b2,b,g,u\nq1,1.7,-1,0.5,NA,NA,NA\nq2,3.4,NA,NA,0.25,0,1",
        "partial_credit",
        {"model": "partial_credit", "scaling": "logistic"},
    ),
    "normal_metric_with_alias": (
        "id;model;slope;b1;b2\nQ1;GPC;1;-1;0,5\nSAD;2PL;2;0,25;\nother;NRM;x;;",
        "partial_credit",
        {"scaling": "normal"},
    ),
    "stated_constant": ("id,model,a,b1,b2,D\nq1,GR,1,-1,0.5,1.7\nq2,GR,2,0.25,,1.7", "graded", {}),
    "zero_padding": (
        "id,a,cb1,cb2,NCAT\nq1,1.7,-1,0.5,3\nq2,3.4,0.25,0,2",
        "graded",
        {"model": "graded", "scaling": "logistic"},
    ),
    "ambiguous_intercepts": (
        "id,a,d1,d2\nq1,1.7,1.7,-0.85\nq2,3.4,-0.85,",
        "graded",
        GRADED | {"form": "intercept"},
    ),
    "journal_table": (
        "Item,Model,Slope (a),b(1),b(2)\n"
        "q1,Graded response,1.7,\N{EN DASH}1,0.5\nq2,Graded response,3.4,0.25,\N{EM DASH}",
        "graded",
        {"scaling": "logistic"},
    ),
    "spreadsheet_blanks": (
        "id,a,b[1],b[2],b[3]\nq1,1.7,-1,0.5,#N/A\nq2,3.4,0.25,-,N/A",
        "graded",
        {"model": "graded", "scaling": "logistic"},
    ),
    "numbered_parameters": (
        "ID,MODEL,PAR1,PAR2,PAR3\nq1,GR,1.7,-1,0.5\nq2,2PL,3.4,0.25,",
        "graded",
        {"form": "threshold", "scaling": "logistic"},
    ),
}


def read_text(tmp_path, text, instrument=INSTRUMENT):
    path = tmp_path / "parameters.csv"
    path.write_text(text + "\n")
    return read_parameter_file(SavedFile(path, path.name), instrument)


def flatten_parameters(options):
    return np.concatenate([[item["a"], *item["b"]] for item in options["parameters"].values()])


@pytest.mark.parametrize(("text", "model", "answers"), LAYOUTS.values(), ids=LAYOUTS)
def test_layout_gives_same_parameters(tmp_path, text, model, answers):
    table = read_text(tmp_path, text)
    assert table.conventions.list_unknown() == list(answers)
    options = table.to_options(Conventions(**answers))
    assert options["model"] == model
    assert flatten_parameters(options) == pytest.approx(EXPECTED)


@pytest.mark.parametrize(
    ("name", "slope_index", "option_count", "answers", "unknown"),
    [
        ("promis28_parameters.csv", 1, 5, GRADED, ["scaling"]),
        ("depression15_parameters.csv", 0, 5, GRADED, ["model", "scaling"]),
        ("vocabulary96_parameters.txt", 0, 3, PARTIAL_CREDIT, ["scaling"]),
    ],
)
def test_reference_file_is_read(name, slope_index, option_count, answers, unknown):
    path = get_reference_path(f"irt/{name}")
    frame = pd.read_csv(path, sep="," if name.endswith("csv") else "\t", index_col=0)
    instrument = build_numbered_instrument(dict.fromkeys(frame.index, range(option_count)))
    table = read_parameter_file(SavedFile(path, name), instrument)
    assert table.conventions.list_unknown() == unknown
    expected = frame.iloc[:, slope_index : slope_index + option_count].to_numpy().ravel()
    assert flatten_parameters(table.to_options(Conventions(**answers))) == pytest.approx(expected)


def test_binary_items_need_no_model(tmp_path):
    table = read_text(tmp_path, "id,a,b,c,d\nq1,1,0,0,1\nq2,2,1,0,1")
    assert table.resolve_conventions(Conventions()).list_unknown() == ["scaling"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a,b\nx,1,0\ny,1,0", "No column of the file holds the item ids"),
        ("id,a,b\nq1,1,0", "no row for q2"),
        ("id,a,b\nq1,1,0\nq2,1,0\nsad,1,0", "more than one row for item q2"),
        ("id,b1,b2\nq1,0,1\nq2,0,", "no slope"),
        ("id,a,b\nq1,high,0\nq2,1,0", "'high' for a"),
        ("id,a,b1,b2\nq1,1,0,?\nq2,1,0,", "'[?]' for b2"),
        ("id,a (SE),b\nq1,0.1,0\nq2,0.1,0", "no slope"),
        ("id,a,b,c\nq1,1,0,0.2\nq2,1,0,0", "asymptote c = 0.2"),
        ("id,a1,a2,d\nq1,1,0.5,0\nq2,1,0,0", "several slopes"),
        ("id,a,b1,b2,b3\nq1,1,0,,2\nq2,1,0,,", "without a gap"),
        ("id,a,b1,b2,b2\nq1,1,0,1,2\nq2,1,0,,", "same parameter"),
        ("id,a,location,tau1,tau2\nq1,1,0,-1,1\nq2,1,0,0,", "tau and location"),
        ("id,a,b1,b2,NCAT\nq1,1,0,1,4\nq2,1,0,,2", "NCAT = 4"),
        ("id,model,a,b1,b2\nq1,GR,1,0,1\nq2,GPC,1,0,1", "share one model"),
        ("id,model,a,b1,b2\nq1,NRM,1,0,1\nq2,GR,1,0,", "model 'NRM'"),
        ("id,model,a,b1,b2\nq1,GPC,1,0,1\nq2,GPC,1,0,", "model is partial_credit, not graded"),
        ("id,a,b1,b2\nq1,1,45,60\nq2,1,50,", "q1 has b = 45"),
        (MOD2VALUES.replace('"COV_11",9,1', '"COV_11",9,2.3'), "COV_11 is 2.3"),
    ],
)
def test_unusable_file_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text).to_options(Conventions(**GRADED))
