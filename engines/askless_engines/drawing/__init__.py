"""Render the figures of a report as SVG."""

from functools import cache

from askless_engines.report import Chart, Figure, Series


def to_svg(figure: Figure, *, narrow: bool = False) -> str:
    """Return a self-contained `<svg>` element. The output is deterministic.

    Args:
        figure: Its title becomes the element's accessible name. The caller displays the title and
            the note.
        narrow: Lay the figure out for a phone, with the same font size.
    """
    # Deferred, so that only a process that draws imports matplotlib.
    from askless_engines.drawing.svg import render_svg

    return render_svg(figure, narrow)


@cache
def preload_renderer() -> None:
    """Draw a minimal chart, which loads matplotlib and its fonts."""
    to_svg(Chart(title="", x_label="x", y_label="y", series=(Series(label="", x=(0,), y=(0,)),)))
