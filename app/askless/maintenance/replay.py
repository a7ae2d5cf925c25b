"""Replaying stored sessions, to confirm that this release reaches the same decisions."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from askless.calibrations.loaded import StoredStep, get_loaded_calibration, list_step_estimates
from askless.database.connection import disable_timeouts
from askless.database.transaction import Transaction
from askless.sessions.models import Session
from askless.sessions.queries import SessionSelection, iter_sessions, list_calibration_ids

_EXACT_FIELDS = ("result", "band", "reason", "score_range")
PROBABILITY_TOLERANCE = 1e-6
ESTIMATE_TOLERANCE = 1e-3


def replay_sessions(tx: Transaction) -> Iterator[tuple[str, bool]]:
    """Yield each session's id, and whether its items, estimates and decision are reproduced."""
    disable_timeouts(tx.connection)
    for calibration_id in list_calibration_ids(tx, SessionSelection()):
        for session in iter_sessions(tx, SessionSelection(calibration_id=calibration_id)):
            yield session.id, _is_reproducible(tx, session)


def _is_reproducible(tx: Transaction, session: Session) -> bool:
    calibration = get_loaded_calibration(tx, session.calibration_id)
    values: dict[str, int | None] = {}
    step = calibration.compute_step(values, full_form=session.full_form)
    for entry in session.responses:
        if step["item"] != entry["item"]:
            return False
        values[entry["item"]] = entry["value"]
        step = calibration.compute_step(values, full_form=session.full_form)
    return _is_same_step(step, session.step)


def _is_same_step(replayed: StoredStep, stored: StoredStep) -> bool:
    """Compare steps with a tolerance, since another CPU or library may round differently."""
    probabilities = replayed["probability"] or 0, stored["probability"] or 0
    is_close = math.isclose(*probabilities, abs_tol=PROBABILITY_TOLERANCE)
    # Release 0.1.0 stored no `results`.
    target_count = len((stored["decision"] or {}).get("results", []))
    actual, expected = (
        _list_results(step["decision"], target_count) for step in (replayed, stored)
    )
    is_close = is_close and _has_same_estimates(replayed, stored)
    return is_close and replayed["item"] == stored["item"] and actual == expected


def _has_same_estimates(replayed: StoredStep, stored: StoredStep) -> bool:
    """Compare the estimates, unless none is stored, as in a session of release 0.1.0."""
    actual, expected = (
        [
            number
            for estimate in list_step_estimates(step)
            for number in (estimate["value"], estimate["standard_error"], *estimate["interval"])
        ]
        for step in (replayed, stored)
    )
    is_close = partial(math.isclose, abs_tol=ESTIMATE_TOLERANCE)
    return not expected or (len(actual) == len(expected) and all(map(is_close, actual, expected)))


def _list_results(decision: dict[str, Any] | None, target_count: int) -> list[list[object]]:
    """Return the exact fields of `decision` and of its first `target_count` results."""
    results = [] if decision is None else [decision, *decision.get("results", [])[:target_count]]
    return [[result[name] for name in _EXACT_FIELDS] for result in results]
