"""Colors, fonts and text layout shared by all figures. Lengths in this package are in inches."""

import textwrap
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure as Canvas

ACCENT_COLOR = "#0f5c6e"
TEXT_COLOR = "#1d2a30"
MUTED_COLOR = "#5b6b73"
BORDER_COLOR = "#b8c4c9"
GRID_COLOR = "#e7ecee"
# After the accent, hues from the Okabe-Ito palette, which is safe for color vision deficiency.
SERIES_COLORS = (
    ACCENT_COLOR,
    "#e69f00",
    "#56b4e9",
    "#d55e00",
    "#cc79a7",
    "#009e73",
    "#222222",
    "#999999",
)
SEQUENTIAL_COLORMAP = LinearSegmentedColormap.from_list(
    "sequential", ["#f3f8f9", "#8fbfc9", ACCENT_COLOR], N=48
)
DIVERGING_COLORMAP = LinearSegmentedColormap.from_list(
    "diverging", ["#9a4a00", "#f7f7f5", ACCENT_COLOR], N=47
)

FONT_SIZE_POINTS = 9
CHARACTER_WIDTH = 0.075
LINE_HEIGHT = 0.165

RC_PARAMS: dict[str, Any] = {
    "svg.fonttype": "none",  # Emit text elements, not outlines.
    "svg.hashsalt": "askless",  # Makes element ids deterministic.
    "text.parse_math": False,
    "text.color": TEXT_COLOR,
    "font.size": FONT_SIZE_POINTS,
    "font.sans-serif": ["DejaVu Sans", "Helvetica Neue", "Arial"],
    "axes.axisbelow": True,
    "axes.edgecolor": BORDER_COLOR,
    "axes.formatter.limits": (-5, 9),
    "axes.formatter.useoffset": False,
    "axes.labelcolor": MUTED_COLOR,
    "axes.labelpad": 7,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": GRID_COLOR,
    "legend.frameon": False,
    "xtick.color": BORDER_COLOR,
    "xtick.labelcolor": TEXT_COLOR,
    "ytick.color": BORDER_COLOR,
    "ytick.labelcolor": TEXT_COLOR,
}


def create_axes(width: float, height: float) -> tuple[Canvas, Axes]:
    """Create axes of exactly this size. Saving expands the image to include their labels."""
    canvas = Canvas(figsize=(width, height))
    return canvas, canvas.add_axes((0, 0, 1, 1))


def truncate_text(text: str, max_length: int = 48) -> str:
    """Collapse whitespace, and truncate to `max_length` characters with an ellipsis."""
    text = " ".join(text.split())
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def wrap_text(text: str, line_length: int, max_lines: int) -> list[str]:
    """Wrap each line of `text` into at most `max_lines` lines of `line_length` characters."""
    wrapper = textwrap.TextWrapper(line_length, max_lines=max_lines, placeholder="…")
    return [segment for line in text.splitlines() for segment in wrapper.wrap(line)]
