"""Draw heatmaps."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colorizer import ColorizingArtist
from matplotlib.colors import Normalize
from matplotlib.figure import Figure as Canvas

from askless_engines.core.arrays import Floats
from askless_engines.drawing.style import (
    CHARACTER_WIDTH,
    DIVERGING_COLORMAP,
    LINE_HEIGHT,
    SEQUENTIAL_COLORMAP,
    TEXT_COLOR,
    create_axes,
    truncate_text,
)
from askless_engines.report import Heatmap

_MAX_WIDTH = 7.5
_NARROW_WIDTH = 2.2
_MAX_CELL_WIDTH = 0.8
# An annotated cell shows its value as text.
_MIN_ANNOTATED_CELL_WIDTH = 0.45
_ANNOTATED_CELL_HEIGHT = 0.3
_MAX_ANNOTATED_CELLS = 300
# A larger heatmap is embedded as one raster image, to keep the file small.
_MAX_VECTOR_CELLS = 2_500


def draw_heatmap(heatmap: Heatmap, narrow: bool) -> Canvas:
    """Draw a heatmap, transposed if it is too wide, and annotated if it is small."""
    row_labels, column_labels = heatmap.rows, heatmap.columns
    values = np.array(heatmap.values, dtype=float).reshape(len(row_labels), len(column_labels))
    if not values.size:
        return Canvas(figsize=(1, 1))
    if len(column_labels) > max(len(row_labels), _MAX_WIDTH / LINE_HEIGHT):
        row_labels, column_labels, values = column_labels, row_labels, values.T
    row_count, column_count = values.shape

    cell_width = min(_MAX_WIDTH / column_count, _MAX_CELL_WIDTH)
    is_annotated = values.size <= _MAX_ANNOTATED_CELLS and cell_width >= _MIN_ANNOTATED_CELL_WIDTH
    if narrow and is_annotated:
        cell_width = max(min(cell_width, _NARROW_WIDTH / column_count), _MIN_ANNOTATED_CELL_WIDTH)
    cell_height = _ANNOTATED_CELL_HEIGHT if is_annotated else min(cell_width, 1.2 * LINE_HEIGHT)
    canvas, axes = create_axes(cell_width * column_count, cell_height * row_count)

    cells = _draw_cells(axes, values, is_annotated)
    if narrow and is_annotated:  # The annotations make a colorbar unnecessary.
        axes.set_xlabel(truncate_text(heatmap.value_label))
    else:
        _add_colorbar(canvas, cells, heatmap.value_label)
    axes.xaxis.tick_top()
    _set_tick_labels(axes.yaxis, row_labels, cell_height)
    _set_tick_labels(axes.xaxis, column_labels, cell_width)
    if (max(map(len, column_labels)) + 1) * CHARACTER_WIDTH > cell_width:
        axes.xaxis.set_tick_params(labelrotation=90)
    axes.set(xlim=(0, column_count), ylim=(row_count, 0), frame_on=False)
    return canvas


def _draw_cells(axes: Axes, values: Floats, is_annotated: bool) -> ColorizingArtist:
    """Color the cells, with a diverging colormap centered on 0 if any value is negative."""
    finite_values = np.nan_to_num(values)
    max_magnitude = float(np.abs(finite_values).max()) or 1.0
    if finite_values.min() < 0:
        colormap, norm = DIVERGING_COLORMAP, Normalize(-max_magnitude, max_magnitude)
    else:
        colormap, norm = SEQUENTIAL_COLORMAP, Normalize(0, max_magnitude)
    cells: ColorizingArtist
    if values.size > _MAX_VECTOR_CELLS:
        extent = (0, values.shape[1], values.shape[0], 0)
        cells = axes.imshow(
            values, colormap, norm, aspect="auto", interpolation="none", extent=extent
        )
    else:
        cells = axes.pcolormesh(values, cmap=colormap, norm=norm, edgecolors="white", linewidth=0.5)
    if is_annotated:
        _annotate_cells(axes, values, max_magnitude)
    return cells


def _add_colorbar(canvas: Canvas, cells: ColorizingArtist, label: str) -> None:
    """Add a colorbar 1.4 to 2.4 inches tall at the top right, outside the axes."""
    width, height = canvas.get_size_inches()
    relative_height = min(max(height, 1.4), 2.4) / height
    axes = canvas.add_axes((1 + 0.2 / width, 1 - relative_height, 0.14 / width, relative_height))
    canvas.colorbar(cells, axes, label=truncate_text(label)).ax.set_frame_on(False)


def _annotate_cells(axes: Axes, values: Floats, max_magnitude: float) -> None:
    decimals = 0 if max_magnitude >= 100 or np.all(np.nan_to_num(values) % 1 == 0) else 2
    for row, column in np.argwhere(~np.isnan(values)):
        value = values[row, column]
        color = "white" if abs(value) > 0.75 * max_magnitude else TEXT_COLOR
        text = f"{value:z,.{decimals}f}"
        axes.text(column + 0.5, row + 0.5, text, color=color, ha="center", va="center")


def _set_tick_labels(axis: Axis, labels: tuple[str, ...], cell_size: float) -> None:
    """Label every cell, or evenly spaced cells if the labels would overlap."""
    step = math.ceil(0.85 * LINE_HEIGHT / cell_size)
    axis.set_ticks(np.arange(len(labels))[::step] + 0.5, map(truncate_text, labels[::step]))
    axis.set_tick_params(length=0)
