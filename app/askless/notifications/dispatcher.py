"""The worker's delivery loop.

Each channel and site with due notifications gets its own task, and the loop never waits for a task.
A slow receiver therefore delays only its own notifications, however many sites are affected.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import anyio
from anyio import to_thread

from askless.core.logs import log
from askless.core.settings import Settings
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.notifications.outbox import (
    Channel,
    Claim,
    DeliveryResult,
    claim_notification,
    discard_notification,
    list_due_sites,
    record_attempt,
    release_claim,
)

T = TypeVar("T")

POLL_SECONDS = 0.5


def run_dispatcher(
    database: Database, channels: Sequence[Channel[Any]], stop_event: threading.Event
) -> None:
    """Deliver notifications until `stop_event` is set, then cancel the attempts in progress."""
    anyio.run(_poll_sites, database, channels, stop_event)


async def deliver_site_notifications(database: Database, channel: Channel[Any], site: str) -> None:
    """Deliver the due notifications of `site` one at a time, until an attempt fails."""
    while claim := await _run_transaction(
        database.begin_write, lambda tx: claim_notification(tx, channel, site)
    ):
        if not await _attempt_delivery(database, channel, claim):
            return


async def _poll_sites(
    database: Database, channels: Sequence[Channel[Any]], stop_event: threading.Event
) -> None:
    active_queues: set[tuple[Channel[Any], str]] = set()

    def list_due_queues(tx: Transaction) -> set[tuple[Channel[Any], str]]:
        return {(channel, site) for channel in channels for site in list_due_sites(tx, channel)}

    async def run_queue_task(channel: Channel[Any], site: str) -> None:
        try:
            await deliver_site_notifications(database, channel, site)
        except Exception:  # propagating it would cancel the other tasks
            log.exception("notification task failed", channel=channel.name, site=site)
        finally:
            active_queues.remove((channel, site))

    async with anyio.create_task_group() as tasks:
        while not stop_event.is_set():
            due_queues = await _run_transaction(database.begin_read, list_due_queues)
            for queue in due_queues - active_queues:
                active_queues.add(queue)
                tasks.start_soon(run_queue_task, *queue)
            await to_thread.run_sync(stop_event.wait, POLL_SECONDS)
        tasks.cancel_scope.cancel()


async def _attempt_delivery(database: Database, channel: Channel[T], claim: Claim) -> bool:
    """Send the claimed notification, record the result, and return False if it failed."""
    try:
        message = await _prepare_message(database, channel, claim)
        if message is None:
            return True
        result = await _send_message(channel, message, database.settings)
    except anyio.get_cancelled_exc_class():
        with anyio.CancelScope(shield=True):
            await _run_transaction(database.begin_write, lambda tx: release_claim(tx, claim))
        raise

    def record_result(tx: Transaction) -> None:
        # Every writer locks a channel's tables before the outbox, which prevents deadlocks.
        channel.record_result(tx, message, result)
        record_attempt(tx, claim, result)

    with anyio.CancelScope(shield=True):
        await _run_transaction(database.begin_write, record_result)
    if result.error:
        log.warning(
            "notification failed", notification=claim.notification_id, attempts=claim.attempt_number
        )
    return result.error is None


async def _prepare_message(database: Database, channel: Channel[T], claim: Claim) -> T | None:
    """Return the channel's message. An error counts as a failed attempt, so that it backs off.

    The claim has committed, so this transaction does not hold the row's lock while it takes others.
    """

    def prepare_or_discard(tx: Transaction) -> T | None:
        if (message := channel.prepare_message(tx, claim)) is None:
            discard_notification(tx, claim)
        return message

    try:
        return await _run_transaction(database.begin_write, prepare_or_discard)
    except Exception as error:
        result = DeliveryResult(f"The message could not be built ({type(error).__name__}).")
        await _run_transaction(database.begin_write, lambda tx: record_attempt(tx, claim, result))
        raise


async def _send_message(channel: Channel[T], message: T, settings: Settings) -> DeliveryResult:
    """Make one attempt. An unexpected error is a failure too, so that staff see it."""
    try:
        return await channel.send_message(message, settings)
    except Exception as error:
        log.exception("notification attempt failed", channel=channel.name)
        return DeliveryResult(f"The message could not be sent ({type(error).__name__}).")


async def _run_transaction(
    begin: Callable[[], AbstractContextManager[Transaction]], operation: Callable[[Transaction], T]
) -> T:
    """Run `operation` in a transaction on another thread, since database calls block."""

    def run_blocking() -> T:
        with begin() as tx:
            return operation(tx)

    return await to_thread.run_sync(run_blocking)
