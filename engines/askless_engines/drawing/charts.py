"""Draw charts of lines, points and bars, with their confidence intervals."""

from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple, TypeVar

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

from askless_engines.core.arrays import Floats
from askless_engines.drawing.style import (
    CHARACTER_WIDTH,
    LINE_HEIGHT,
    MUTED_COLOR,
    SERIES_COLORS,
    TEXT_COLOR,
    create_axes,
    truncate_text,
    wrap_text,
)
from askless_engines.report import Chart, Series

Value = TypeVar("Value")

# One fewer than the colors, so that cycling through both yields every pair before any repeats.
_MARKERS = "osD^vPX"
_MAX_POINTS_WITH_MARKERS = 30
_GUIDE_LABEL_ROWS = 4
_GROUP_WIDTH = 0.76  # A fraction of the distance between adjacent x values.
_MAX_BAR_WIDTH = 0.8


class _ChartSize(NamedTuple):
    """The dimensions of the axes, and the limits on label text."""

    width: float
    height: float
    transposed_width: float
    category_line_length: int
    title_line_length: int
    max_lines: int

    def wrap_category(self, text: str) -> str:
        """Wrap a category label of a transposed chart."""
        return self._wrap_label(text, self.category_line_length)

    def wrap_title(self, text: str) -> str:
        """Wrap an axis title or a legend entry."""
        return self._wrap_label(text, self.title_line_length)

    def _wrap_label(self, text: str, line_length: int) -> str:
        truncated = truncate_text(text, line_length * self.max_lines)
        return "\n".join(wrap_text(truncated, line_length, self.max_lines))


_WIDE = _ChartSize(6.4, 3.4, 5.2, category_line_length=48, title_line_length=70, max_lines=1)
_NARROW = _ChartSize(2.2, 2.2, 1.6, category_line_length=15, title_line_length=30, max_lines=3)


def draw_chart(chart: Chart, narrow: bool) -> Canvas:
    """Draw a chart. It is transposed if its category labels do not fit side by side."""
    size = _NARROW if narrow else _WIDE
    x_values = (x for series in chart.series for x in series.x)
    categories = list(dict.fromkeys(x for x in x_values if isinstance(x, str)))
    max_category_length = max(map(len, categories), default=0)
    is_transposed = len(categories) * (max_category_length + 2) * CHARACTER_WIDTH > size.width
    tick_labels = list(map(size.wrap_category, categories)) if is_transposed else categories
    positions = [_compute_x_positions(series, categories) for series in chart.series]
    # Points are dodged only on a categorical axis, where the offset cannot be read as a value.
    is_dodged = [
        series.mark == "bars" or (series.mark == "points" and bool(categories))
        for series in chart.series
    ]
    group_size = max(sum(is_dodged), 1)

    bar_width = _GROUP_WIDTH * _compute_min_spacing(positions) / group_size
    if is_transposed:
        height = _compute_transposed_height(tick_labels, group_size)
        canvas, axes = create_axes(size.transposed_width, height)
    else:
        canvas, axes = create_axes(size.width, size.height)
        if categories:  # Otherwise a single bar would fill the chart.
            bar_width = min(bar_width, _MAX_BAR_WIDTH * len(categories) / size.width)
    has_line_markers = all(len(series.x) <= _MAX_POINTS_WITH_MARKERS for series in chart.series)
    plotter = _ChartPlotter(axes, size, is_transposed, bar_width, has_line_markers)

    offsets = np.where(is_dodged, np.cumsum(is_dodged) - (group_size + 1) / 2, 0) * bar_width
    legend_handles = [
        plotter.add_series(series, x + offset, color, marker)
        for series, x, offset, color, marker in zip(
            chart.series, positions, offsets, cycle(SERIES_COLORS), cycle(_MARKERS)
        )
    ]
    for index, (label, x) in enumerate(chart.guides.items()):
        plotter.add_guide(label, x, index)
    plotter.configure_x_axis(chart, tick_labels, positions)
    plotter.configure_y_axis(chart)
    if len(chart.series) > 1:
        plotter.add_legend(legend_handles, [series.label for series in chart.series])
    return canvas


def _compute_x_positions(series: Series, categories: list[str]) -> Floats:
    """Return the x values of `series`, with each category replaced by its index."""
    indices = {category: index for index, category in enumerate(categories)}
    return np.array([indices[x] if isinstance(x, str) else x for x in series.x], dtype=float)


def _compute_min_spacing(positions: list[Floats]) -> float:
    gaps = np.diff(np.unique(np.concatenate([[], *positions])))
    return float(gaps.min()) if len(gaps) else 1.0


def _compute_transposed_height(tick_labels: list[str], group_size: int) -> float:
    """Give each category a row that fits both the tallest label and a group of bars."""
    line_count = max(label.count("\n") + 1 for label in tick_labels)
    row_height = max((line_count + 0.3) * LINE_HEIGHT, 0.13 * group_size + 0.1)
    return max(len(tick_labels) * row_height, 1)


@dataclass(frozen=True)
class _ChartPlotter:
    """Draws in the chart's coordinates. When `is_transposed`, the chart's x axis points down."""

    axes: Axes
    size: _ChartSize
    is_transposed: bool
    bar_width: float
    has_line_markers: bool

    def add_series(self, series: Series, x: Floats, color: str, marker: str) -> Artist:
        """Draw `series` at the positions `x`, and return its legend handle."""
        y = np.array(series.y, dtype=float)
        if series.low is not None and series.high is not None:
            self._add_intervals(series, x, color)
        if series.mark == "bars":
            # Translucent bars keep their error bars visible.
            fill_color = to_rgba(color, 1 if series.low is None else 0.45)
            return self._add_bars(x[~np.isnan(y)], y[~np.isnan(y)], fill_color)
        has_markers = series.mark == "points" or (series.mark == "line" and self.has_line_markers)
        (line,) = self.axes.plot(
            *self._swap_if_transposed(x, y),
            color=color,
            linestyle={"line": "-", "dashed": "--", "points": "none"}[series.mark],
            linewidth=1.2 if series.mark == "dashed" else 1.8,
            marker=marker if has_markers else "",
            markersize=5 if series.mark == "points" else 3.5,
        )
        return line

    def add_guide(self, label: str, x: float, index: int) -> None:
        """Draw a reference line. Labels are staggered by `index`, so that they do not overlap."""
        draw_line = self.axes.axhline if self.is_transposed else self.axes.axvline
        draw_line(x, color=MUTED_COLOR, linestyle=":", linewidth=1)
        self.axes.annotate(
            truncate_text(label),
            self._swap_if_transposed(x, 1),
            xycoords=self._swap_if_transposed("data", "axes fraction"),
            xytext=(4, -10 - 12 * (index % _GUIDE_LABEL_ROWS)),
            textcoords="offset points",
            color=MUTED_COLOR,
        )

    def configure_x_axis(
        self, chart: Chart, categories: list[str], positions: list[Floats]
    ) -> None:
        """Set the title and ticks of the chart's x axis, which is numeric without `categories`."""
        axis = self.axes.yaxis if self.is_transposed else self.axes.xaxis
        axis.set_label_text(self.size.wrap_title(chart.x_label))
        if not categories:
            _set_numeric_ticks(axis, np.concatenate([[], *positions]), chart.x_percent)
            return
        axis.set_ticks(range(len(categories)), categories)
        axis.set_tick_params(length=0)
        start, end = -0.6, len(categories) - 0.4
        if self.is_transposed:
            self.axes.set_ylim(end, start)
        else:
            self.axes.set_xlim(start, end)

    def configure_y_axis(self, chart: Chart) -> None:
        """Set the title, grid, ticks and limits of the chart's y axis."""
        axis = self.axes.xaxis if self.is_transposed else self.axes.yaxis
        axis.set_label_text(self.size.wrap_title(chart.y_label))
        axis.grid(visible=True)
        values = np.array([y for series in chart.series for y in series.y], dtype=float)
        _set_numeric_ticks(axis, values, chart.y_percent)
        if self._is_tall:
            axis.set_tick_params(top=True, labeltop=True)
        if chart.y_range is not None:
            low, high = chart.y_range
            margin = 0.02 * (high - low)  # Keeps a line at the limit from being clipped.
            has_bars = any(series.mark == "bars" for series in chart.series)
            set_limits = self.axes.set_xlim if self.is_transposed else self.axes.set_ylim
            set_limits(low if has_bars else low - margin, high + margin)
        elif chart.guides and not self.is_transposed:
            low, high = self.axes.get_ylim()
            label_margin = 0.06 * min(len(chart.guides), _GUIDE_LABEL_ROWS)
            self.axes.set_ylim(low, high + label_margin * (high - low))

    def add_legend(self, handles: list[Artist], labels: list[str]) -> None:
        """Add a legend above the axes, with as many columns as fit."""
        labels = [self.size.wrap_title(label) for label in labels]
        column_width = (max(map(len, labels)) + 8) * CHARACTER_WIDTH
        self.axes.legend(
            handles,
            labels,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            borderaxespad=0,
            borderpad=2.2 if self._is_tall else 0.6,
            ncols=max(int(self.size.width / column_width), 1),
        )

    @property
    def _is_tall(self) -> bool:
        """Whether the chart is tall enough to repeat its value ticks at the top."""
        return bool(self.axes.bbox.height > 1.2 * _WIDE.transposed_width * self.axes.figure.dpi)

    def _swap_if_transposed(self, x: Value, y: Value) -> tuple[Value, Value]:
        return (y, x) if self.is_transposed else (x, y)

    def _add_bars(self, x: Floats, y: Floats, fill_color: ColorType) -> PolyCollection:
        """Draw all bars as one collection, because `Axes.bar` takes about 1 ms per bar."""
        corner_x = x[:, None] + self.bar_width * np.array([-0.47, -0.47, 0.47, 0.47])
        corner_y = y[:, None] * np.array([0, 1, 1, 0])
        corners = np.stack(self._swap_if_transposed(corner_x, corner_y), axis=-1)
        bars = PolyCollection(list(corners), facecolors=[fill_color], linewidths=0)
        sticky_values = bars.sticky_edges.x if self.is_transposed else bars.sticky_edges.y
        sticky_values.append(0)  # Autoscaling adds no margin below the base of the bars.
        self.axes.add_collection(bars)
        self.axes.autoscale_view()
        return bars

    def _add_intervals(self, series: Series, x: Floats, color: str) -> None:
        """Draw a confidence band around a line, or error bars on points and bars."""
        low, high = np.array(series.low, dtype=float), np.array(series.high, dtype=float)
        if series.mark in ("line", "dashed"):
            draw_band = self.axes.fill_betweenx if self.is_transposed else self.axes.fill_between
            draw_band(x, low, high, color=color, alpha=0.16, linewidth=0)
        else:
            draw_error_bars = self.axes.hlines if self.is_transposed else self.axes.vlines
            line_color = TEXT_COLOR if series.mark == "bars" else color
            draw_error_bars(x, low, high, color=line_color, linewidth=1.1)


def _set_numeric_ticks(axis: Axis, values: Floats, is_percent: bool) -> None:
    """Format ticks as percentages, or restrict them to integers if all `values` are integers."""
    is_integer = not is_percent and bool(np.all(np.nan_to_num(values) % 1 == 0))
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=is_integer))
    if is_percent:
        axis.set_major_formatter(lambda fraction, _: f"{round(100 * fraction, 6):zg}%")
