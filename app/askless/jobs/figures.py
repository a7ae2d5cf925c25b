"""Drawing figures in the pool of child processes, with a cache of the results."""

import asyncio
from functools import partial

from cachetools import LRUCache

from askless.core.secrets import compute_digest
from askless.jobs.offloading import Offloader
from askless_engines.drawing import preload_renderer, to_svg
from askless_engines.report import Figure

CACHE_BYTES = 16 * 2**20


class FigureRenderer:
    """The cache's key is a figure's content, so it needs no invalidation across replicas."""

    def __init__(self, offloader: Offloader) -> None:
        self._offloader = offloader
        self._cache = LRUCache[tuple[str, bool], str](CACHE_BYTES, getsizeof=len)
        # Starting a second process takes longer than drawing all of a page's figures in the first.
        self._lock = asyncio.Lock()

    def start_process(self) -> None:
        """Start the drawing process, whose imports take longer than a report's figures."""
        self._offloader.warm_up(preload_renderer)

    async def render_svg(self, figure: Figure, *, narrow: bool) -> str:
        key = compute_digest(figure.model_dump_json()), narrow
        if svg := self._cache.get(key):
            return svg
        draw = partial(to_svg, figure, narrow=narrow)
        async with self._lock:
            # Another request may have drawn it while this one waited.
            svg = self._cache.get(key) or await self._offloader.run(draw)
            if len(svg) <= CACHE_BYTES:
                self._cache[key] = svg
        return svg
