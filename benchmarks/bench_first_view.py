"""The first view of the built-in calibration's page on a new server, and of its wide figures."""

import re
import time
from collections.abc import Iterator

from benchmarks.harness import Result
from benchmarks.released import RELEASED_NAME, use_released_commit
from benchmarks.services import create_settings, run_askless_server, sign_in_administrator

# How long the administrator reads the list of calibrations before opening one.
READING_SECONDS = 5


def run_benchmark() -> Iterator[Result]:
    for name, is_from_list in {"from the list": True, "by its address": False}.items():
        with use_released_commit():
            _, released_seconds = _measure_first_view_seconds(is_from_list=is_from_list)
        durations = _measure_first_view_seconds(is_from_list=is_from_list)
        for part, seconds in zip(("", " with every figure"), durations, strict=True):
            yield Result(
                f"The first view of a calibration's page{part}, {name}",
                seconds,
                peer_name=RELEASED_NAME,
                peer_value=released_seconds,
                min_ratio=5,
            )


def _measure_first_view_seconds(*, is_from_list: bool) -> tuple[float, float]:
    """Return the time until the page arrives, and until its last figure does."""
    with create_settings() as settings, run_askless_server(settings, "--no-worker") as server:
        sign_in_administrator(server, settings)
        path = f"/admin/calibrations/{server.admin.start_session()['calibration']}"
        if is_from_list:
            assert path in server.admin.get("/admin/calibrations").text
            time.sleep(READING_SECONDS)
        start_time = time.perf_counter()
        page = server.admin.get(path).text
        page_seconds = time.perf_counter() - start_time
        figure_urls = re.findall(rf'<img src="({path}/[^"]+)"', page)
        for url in figure_urls:
            server.admin.get(url).raise_for_status()
        assert figure_urls or "data:image/svg+xml" in page, page  # the release embeds them
        return page_seconds, time.perf_counter() - start_time
