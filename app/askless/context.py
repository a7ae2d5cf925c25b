"""The objects through which a request, to the API or a page, calls the services."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from askless.auth.accounts.unsaved import UnsavedState
from askless.auth.authenticator import Authenticator
from askless.auth.rate_limits import RateLimiter
from askless.core.caller import Caller
from askless.core.gil import shorten_switch_interval
from askless.core.settings import Settings
from askless.database.database import Database
from askless.database.health import WriteProbe
from askless.database.transaction import Transaction
from askless.jobs.figures import FigureRenderer
from askless.jobs.offloading import Offloader, get_child_database
from askless.languages.translator import Translator

P = ParamSpec("P")
T = TypeVar("T")


class Runtime:
    """The state that one serving process keeps between requests. Replicas share none of it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings)
        self.rate_limiter = RateLimiter(settings)
        self.authenticator = Authenticator(self.database, self.rate_limiter)
        self.unsaved_state = UnsavedState()
        # The uploaded languages of the patient's error page, which cannot rely on the database.
        self.error_translators: list[Translator] = []
        self.error_translators_expiry = 0.0  # on the monotonic clock
        self.write_probe = WriteProbe(self.database)
        self.offloader = Offloader(settings.job_memory_mb)
        self.figure_renderer = FigureRenderer(self.offloader)

    async def close(self) -> None:
        await self.offloader.close()
        await self.authenticator.key_usage.wait_for_writes()
        self.database.close()


@dataclass(slots=True)
class Context:
    runtime: Runtime
    caller: Caller

    async def read(
        self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` on one snapshot, then store its audit entries, or log them on a full disk."""
        return await self.runtime.database.read(self.caller, lambda tx: work(tx, *args, **kwargs))

    async def prepare(
        self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a `read` that can compute for long, and that needs or fills this process's caches."""
        with shorten_switch_interval():
            return await self.read(work, *args, **kwargs)

    async def write(
        self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` and commit. It must take about a millisecond: answers queue behind it."""
        return await self.runtime.database.write(self.caller, lambda tx: work(tx, *args, **kwargs))

    async def compute(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` in another process."""
        return await self.runtime.offloader.run(partial(work, *args, **kwargs))

    async def offload(
        self,
        work: Callable[Concatenate[Database, Caller, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run `work` in another process, where it opens its own transactions."""
        settings = self.runtime.settings
        return await self.compute(_call_with_database, settings, work, self.caller, *args, **kwargs)


def _call_with_database(
    settings: Settings, work: Callable[..., T], /, *args: Any, **kwargs: Any
) -> T:
    return work(get_child_database(settings), *args, **kwargs)
