"""Keep the event loop responsive while another thread computes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

_DEFAULT_SWITCH_SECONDS = sys.getswitchinterval()
SHORT_SWITCH_SECONDS = 0.000_05

_open_blocks: set[object] = set()


@contextmanager
def shorten_switch_interval() -> Iterator[None]:
    """Make a computing thread yield the GIL promptly, until the last such block has ended.

    An answer releases the GIL a dozen times, and by default waits 5 ms each time to get it back.
    The short interval is not permanent, because every waiting thread wakes once per interval.
    Enter the block on the event loop.
    """
    _open_blocks.add(block := object())
    sys.setswitchinterval(SHORT_SWITCH_SECONDS)
    try:
        yield
    finally:
        _open_blocks.remove(block)
        if not _open_blocks:
            sys.setswitchinterval(_DEFAULT_SWITCH_SECONDS)
