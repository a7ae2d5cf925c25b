"""Draw decision trees: top down if the leaves fit the page, and otherwise as an indented outline.

The y axis points down.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import FancyBboxPatch

from askless_engines.drawing.style import (
    ACCENT_COLOR,
    BORDER_COLOR,
    CHARACTER_WIDTH,
    LINE_HEIGHT,
    MUTED_COLOR,
    SEQUENTIAL_COLORMAP,
    create_axes,
    wrap_text,
)
from askless_engines.report import Box, TreeDrawing

_MAX_TOP_DOWN_LEAVES = 6
_TOP_DOWN_LINE_LENGTH = 21
_PADDING = 0.07
_COLUMN_GAP = 0.12
_LEVEL_GAP = 0.8  # Fits an edge label of three lines.
_MAX_SHADE = 0.6  # A fraction of the colormap's range that keeps dark text legible.

Point = tuple[float, float]


class _OutlineStyle(NamedTuple):
    line_length: int
    max_lines: int
    indent: float


_WIDE_OUTLINE = _OutlineStyle(line_length=72, max_lines=2, indent=0.3)
_NARROW_OUTLINE = _OutlineStyle(line_length=28, max_lines=6, indent=0.12)


class _BoxLayout(NamedTuple):
    """A box's wrapped text and position."""

    lines: list[str]
    left: float
    top: float
    width: float

    @property
    def height(self) -> float:
        return len(self.lines) * LINE_HEIGHT + 2 * _PADDING

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def center_x(self) -> float:
        return self.left + self.width / 2


def draw_tree(tree: TreeDrawing, narrow: bool) -> Canvas:
    """Draw a tree on a canvas that exactly fits it."""
    boxes = tree.boxes
    leaves = _find_leaves(boxes)
    canvas, axes = create_axes(1, 1)
    if narrow or len(leaves) > _MAX_TOP_DOWN_LEAVES:
        layouts = _draw_outline_edges(axes, boxes, _NARROW_OUTLINE if narrow else _WIDE_OUTLINE)
    else:
        layouts = _compute_top_down_layout(boxes)
        for index, layout in layouts.items():
            if (parent := boxes[index].parent) is not None:
                _draw_top_down_edge(axes, layouts[parent], layout, boxes[index].edge)
    for index, layout in layouts.items():
        _draw_box(axes, layout, boxes[index].shade, is_leaf=index in leaves)
    width = max((layout.left + layout.width for layout in layouts.values()), default=1)
    height = max((layout.bottom for layout in layouts.values()), default=1)
    canvas.set_size_inches(width, height)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return canvas


def _find_leaves(boxes: Sequence[Box]) -> set[int]:
    return set(range(len(boxes))).difference(box.parent for box in boxes)


def _list_preorder(boxes: Sequence[Box]) -> list[tuple[int, int]]:
    """Return the (index, depth) of each box, in depth-first preorder."""
    children: defaultdict[int | None, list[int]] = defaultdict(list)
    for index, box in enumerate(boxes):
        children[box.parent].append(index)

    def iter_descendants(parent: int | None, depth: int) -> Iterator[tuple[int, int]]:
        for child in children[parent]:
            yield child, depth
            yield from iter_descendants(child, depth + 1)

    return list(iter_descendants(None, 0))


def _compute_top_down_layout(boxes: Sequence[Box]) -> dict[int, _BoxLayout]:
    """Give each leaf its own column, and center each parent over its children."""
    preorder = _list_preorder(boxes)
    width = _TOP_DOWN_LINE_LENGTH * CHARACTER_WIDTH + 2 * _PADDING
    lefts: dict[int, float] = {}
    leaf_left = len(_find_leaves(boxes)) * (width + _COLUMN_GAP)
    for index, _ in reversed(preorder):
        child_lefts = [left for child, left in lefts.items() if boxes[child].parent == index]
        if child_lefts:
            lefts[index] = (min(child_lefts) + max(child_lefts)) / 2
        else:
            leaf_left -= width + _COLUMN_GAP
            lefts[index] = leaf_left

    layouts: dict[int, _BoxLayout] = {}
    for level in sorted({depth for _, depth in preorder}):
        top = max((layout.bottom + _LEVEL_GAP for layout in layouts.values()), default=0)
        for index, depth in preorder:
            if depth == level:
                lines = wrap_text(boxes[index].label, _TOP_DOWN_LINE_LENGTH, max_lines=5)
                layouts[index] = _BoxLayout(lines, lefts[index], top, width)
    return layouts


def _draw_top_down_edge(axes: Axes, parent: _BoxLayout, child: _BoxLayout, label: str) -> None:
    """Draw an elbow connector, with `label` on its last segment."""
    elbow_y = child.top - _LEVEL_GAP + _COLUMN_GAP
    path = [
        (parent.center_x, parent.bottom),
        (parent.center_x, elbow_y),
        (child.center_x, elbow_y),
        (child.center_x, child.top),
    ]
    _draw_paths(axes, [path])
    axes.text(
        child.center_x,
        (elbow_y + child.top) / 2,
        "\n".join(wrap_text(label.replace("\n", " "), _TOP_DOWN_LINE_LENGTH, max_lines=3)),
        color=MUTED_COLOR,
        ha="center",
        va="center",
        bbox={"facecolor": "white", "linewidth": 0, "pad": 1.5},
    )


def _draw_outline_edges(
    axes: Axes, boxes: Sequence[Box], style: _OutlineStyle
) -> dict[int, _BoxLayout]:
    """Draw the labeled edges of an outline, and return the layout of the boxes between them."""
    layouts: dict[int, _BoxLayout] = {}
    paths, top = [], 0.0
    for index, depth in _list_preorder(boxes):
        box, left = boxes[index], depth * style.indent
        if box.parent is not None:
            x, y = left - 0.6 * style.indent, top + LINE_HEIGHT / 2
            paths.append([(x, layouts[box.parent].bottom), (x, y), (left - _PADDING / 2, y)])
            label = wrap_text(box.edge.replace("\n", " "), style.line_length, style.max_lines // 2)
            axes.text(left, top + _PADDING / 3, "\n".join(label), color=MUTED_COLOR, va="top")
            top += len(label) * LINE_HEIGHT + _PADDING / 2
        lines = wrap_text(box.label, style.line_length, style.max_lines)
        width = max(map(len, lines), default=1) * CHARACTER_WIDTH + 2 * _PADDING
        layouts[index] = _BoxLayout(lines, left, top, width)
        top = layouts[index].bottom + _PADDING
    _draw_paths(axes, paths)
    return layouts


def _draw_paths(axes: Axes, paths: list[list[Point]]) -> None:
    lines = LineCollection(paths, colors=BORDER_COLOR, linewidths=1.2, zorder=0)
    axes.add_collection(lines, autolim=False)


def _draw_box(axes: Axes, layout: _BoxLayout, shade: float, is_leaf: bool) -> None:
    frame = FancyBboxPatch(
        (layout.left, layout.top),
        layout.width,
        layout.height,
        boxstyle="round,pad=0,rounding_size=0.06",
        facecolor=SEQUENTIAL_COLORMAP(_MAX_SHADE * shade),
        edgecolor=ACCENT_COLOR if is_leaf else BORDER_COLOR,
        linewidth=1.2 if is_leaf else 0.8,
        clip_on=False,
    )
    axes.add_artist(frame)
    x, y = layout.left + _PADDING, layout.top + layout.height / 2
    axes.text(x, y, "\n".join(layout.lines), va="center", linespacing=1.3)
