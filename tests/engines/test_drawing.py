from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from askless_engines.drawing import to_svg
from askless_engines.report import Box, Chart, Heatmap, Series, TreeDrawing

SVG = "{http://www.w3.org/2000/svg}"
SPECIAL_TEXTS = ["<b>&amp;", r"$\frac{$ $x$", "_hidden", "睡眠", "a --> b"]


def build_chart(*series, **fields):
    return Chart(**{"title": "T", "x_label": "x", "y_label": "y"} | fields, series=series)


def build_heatmap(rows, columns, value=0.5):
    values = [[value] * len(columns)] * len(rows)
    return Heatmap(title="T", rows=rows, columns=columns, values=values, value_label="v")


def build_skewed_tree(depth, label="q"):
    """Return a tree in which every split has a leaf on one side."""
    boxes = [Box(label=label)]
    for level in range(depth):
        boxes += [Box(label=f"{side}{level}", parent=2 * level, edge=side) for side in "ny"]
    return TreeDrawing(title="T", boxes=boxes)


def render_text_elements(figure):
    return {text.text: text for text in ElementTree.fromstring(to_svg(figure)).iter(f"{SVG}text")}


def get_y_coordinate(text):
    return float(text.get("y") or text.get("transform").rstrip(")").split()[-1])


@pytest.mark.parametrize(
    "figure",
    [
        build_chart(*(Series(label=text, x=(0, 1), y=(0, 1)) for text in SPECIAL_TEXTS)),
        build_chart(Series(label="s", mark="bars", x=SPECIAL_TEXTS, y=range(5))),
        build_chart(
            Series(label="s", x=(0, 1), y=(0, 1)), guides=dict.fromkeys(SPECIAL_TEXTS, 0.5)
        ),
        build_heatmap(SPECIAL_TEXTS, ["c"]),
        TreeDrawing(title="T", boxes=[Box(label="\n".join(SPECIAL_TEXTS))]),
    ],
)
def test_user_text_is_rendered_verbatim(figure):
    assert set(SPECIAL_TEXTS) <= set(render_text_elements(figure))


def test_control_characters_are_replaced():
    figure = TreeDrawing(title="a\x01<b>", boxes=[Box(label="c\x02d")])
    assert ElementTree.fromstring(to_svg(figure)).findtext(f"{SVG}title") == "a <b>"


def test_output_is_independent_of_thread_and_rc_params():
    figure = build_chart(Series(label="s", x=(0, 1), y=(0, 1), low=(0, 0.5), high=(0.5, 1)))
    first = to_svg(figure)
    with matplotlib.rc_context({"axes.facecolor": "red"}), ThreadPoolExecutor(3) as pool:
        before = dict(matplotlib.rcParams.copy())
        assert set(pool.map(to_svg, [figure] * 3)) == {first}
        assert dict(matplotlib.rcParams.copy()) == before


def test_percent_axis_covers_y_range():
    figure = build_chart(Series(label="s", x=(1, 2), y=(0.4, 0.5)), y_percent=True, y_range=(0, 1))
    labels = set(render_text_elements(figure))
    assert {"0%", "100%", "1", "2"} <= labels
    assert "1.5" not in labels


def test_many_categories_do_not_overlap():
    names = [f"item {number}" for number in range(120)]
    texts = render_text_elements(build_chart(Series(label="s", mark="bars", x=names, y=range(120))))
    y_coordinates = [get_y_coordinate(texts[name]) for name in names]
    assert np.diff(y_coordinates).min() > 12


@pytest.mark.parametrize("depth", [3, 30])
def test_tree_levels_do_not_overlap(depth):
    texts = render_text_elements(build_skewed_tree(depth))
    y_coordinates = [get_y_coordinate(texts[f"y{level}"]) for level in range(depth)]
    assert np.diff(y_coordinates).min() > 12


@pytest.mark.parametrize(
    "figure",
    [
        build_chart(*(Series(label=f"{n} " + "long " * 12, x=(0, 1), y=(0, n)) for n in range(6))),
        build_chart(Series(label="s", mark="bars", x=["a long name " * 4, "b" * 60], y=(1, 2))),
        build_chart(
            Series(label="s", x=(0, 1), y=(0, 1)), x_label="across " * 9, y_label="up " * 20
        ),
        build_heatmap(["item 1", "item 2"], ["A", "B", "C", "D"]),
        build_skewed_tree(4, "a long question " * 8),
    ],
)
def test_narrow_figure_fits_320_pixels(figure):
    root = ElementTree.fromstring(to_svg(figure, narrow=True))
    assert float(root.get("width").removesuffix("pt")) * 4 / 3 <= 320
    assert all("9px" in text.get("style") for text in root.iter(f"{SVG}text"))


def test_heatmap_is_annotated_if_small_and_compact_if_large():
    assert "-0.25" in render_text_elements(build_heatmap(["r"], ["c"], -0.25))
    names = [str(number) for number in range(200)]
    assert len(to_svg(build_heatmap(names, names))) < 200_000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "figure",
    [
        build_chart(),
        build_chart(Series(label="s", mark="bars", x=(), y=())),
        *(
            build_chart(Series(label="s", mark=mark, x=(1,), y=(None,), low=(None,), high=(None,)))
            for mark in ("line", "points", "bars")
        ),
        build_heatmap([], []),
        build_heatmap(["r"], ["c"], None),
        TreeDrawing(title="T", boxes=()),
    ],
)
def test_empty_figure_is_rendered(figure):
    assert ElementTree.fromstring(to_svg(figure)).findtext(f"{SVG}title") == "T"
