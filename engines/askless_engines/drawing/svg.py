"""Draw a figure with matplotlib, and serialize it as SVG."""

import io
import re
import threading
import warnings

import matplotlib.style
from matplotlib.figure import Figure as Canvas

from askless_engines.drawing.charts import draw_chart
from askless_engines.drawing.heatmaps import draw_heatmap
from askless_engines.drawing.style import RC_PARAMS
from askless_engines.drawing.trees import draw_tree
from askless_engines.report import Chart, Figure, Heatmap, TreeDrawing

# matplotlib reads its SVG settings only from the process-wide rcParams.
_RC_PARAMS_LOCK = threading.Lock()
_INVALID_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_PADDING = 0.04
_OMITTED_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def render_svg(figure: Figure, narrow: bool) -> str:
    """Return the `<svg>` element for `figure`, without an XML prolog. This is thread-safe."""
    buffer = io.StringIO()
    metadata = _OMITTED_METADATA | {"Title": figure.title}
    with (
        _RC_PARAMS_LOCK,
        matplotlib.style.context(["default", RC_PARAMS]),
        warnings.catch_warnings(),
    ):
        # The browser renders the text, so glyphs that matplotlib's font lacks are harmless.
        warnings.filterwarnings("ignore", "Glyph .* missing|.* does not support .* natively")
        canvas = _draw_figure(figure, narrow)
        # `bbox_inches="tight"` would draw the figure twice.
        bounds = canvas.get_tightbbox().padded(_PADDING)
        canvas.savefig(buffer, format="svg", bbox_inches=bounds, metadata=metadata)
    _, _, after_tag_name = buffer.getvalue().partition("<svg")
    return _INVALID_XML_CHARACTERS.sub(" ", f'<svg role="img"{after_tag_name}')


def _draw_figure(figure: Figure, narrow: bool) -> Canvas:
    match figure:
        case Chart():
            return draw_chart(figure, narrow)
        case Heatmap():
            return draw_heatmap(figure, narrow)
        case TreeDrawing():
            return draw_tree(figure, narrow)
