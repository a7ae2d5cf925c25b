"""Authentication of API keys and patient tokens, with a short cache."""

import asyncio
import time
from functools import partial

from askless.auth.key_usage import KeyUsageRecorder
from askless.auth.keys import KEY_PREFIX, find_key_callers
from askless.auth.rate_limits import RateLimiter
from askless.auth.tokens import TOKEN_PREFIX, find_token_callers
from askless.core.caller import SYSTEM, Caller
from askless.database.database import Database
from askless.database.transaction import Transaction

# How long a replica may accept a key or token that another replica revoked.
CACHE_TTL_SECONDS = 2
# Addresses over their rate limit share one lookup per interval.
THROTTLED_INTERVAL_SECONDS = 0.1
MAX_BATCH_SIZE = 500

CallersBySecret = dict[str, Caller]


class Authenticator:
    """Resolves secrets to callers, in batches of which one runs at a time.

    Only a lookup can distinguish an unknown secret from a patient's at the same address, so none
    is skipped. Batching limits a flood of guesses to one database connection.
    """

    def __init__(self, database: Database, rate_limiter: RateLimiter) -> None:
        self._database = database
        self._rate_limiter = rate_limiter
        self.key_usage = KeyUsageRecorder(database)
        self._cache: CallersBySecret = {}
        self._cache_deadline = 0.0
        self._lookup_lock = asyncio.Lock()
        self._batch: set[str] = set()
        self._batch_task: asyncio.Task[CallersBySecret] | None = None

    async def find_caller(self, secret: str, address: str) -> Caller | None:
        """Return the holder of a key or token, who may be retired, or None if it is unknown."""
        cache = self._get_cache()  # before the read, so that a concurrent revocation drops it
        caller = cache.get(secret) or await self._join_batch(secret, address)
        if caller:
            cache[secret] = caller
        return caller

    async def find_uncached_patient(self, token: str, address: str) -> Caller | None:
        """Return the holder of a token as it is stored now. An API key is unknown here."""
        return await self._join_batch(token, address) if token.startswith(TOKEN_PREFIX) else None

    def clear_cache(self) -> None:
        """Make a revocation take effect on this replica at once."""
        self._cache, self._cache_deadline = {}, time.monotonic() + CACHE_TTL_SECONDS

    def _get_cache(self) -> CallersBySecret:
        if time.monotonic() >= self._cache_deadline:
            self.clear_cache()
        return self._cache

    async def _join_batch(self, secret: str, address: str) -> Caller | None:
        if not secret.startswith((KEY_PREFIX, TOKEN_PREFIX)):
            return None
        if self._rate_limiter.is_address_over_limit(address):
            await asyncio.sleep(-time.monotonic() % THROTTLED_INTERVAL_SECONDS)
        if self._batch_task is None or len(self._batch) >= MAX_BATCH_SIZE:
            self._batch = set()
            self._batch_task = asyncio.create_task(self._run_batch(self._batch))
        self._batch.add(secret)
        return (await asyncio.shield(self._batch_task)).get(secret)

    async def _run_batch(self, secrets: set[str]) -> CallersBySecret:
        async with self._lookup_lock:
            if secrets is self._batch:
                self._batch_task = None
            callers = await self._database.read(SYSTEM, partial(_find_callers, secrets=secrets))
        self.key_usage.record_usage(callers)
        return callers


def _find_callers(tx: Transaction, secrets: set[str]) -> CallersBySecret:
    tokens = {secret for secret in secrets if secret.startswith(TOKEN_PREFIX)}
    return find_token_callers(tx, tokens) | find_key_callers(tx, secrets - tokens)
