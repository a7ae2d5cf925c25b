"""Runs duplicate and skip-logic detection once, and records the results in the dataset.

Every subset then inherits them. Detection on a subset alone has less power, and could disagree.
"""

from dataclasses import replace
from hashlib import sha256

import numpy as np

from askless_engines.data.responses import DUPLICATE_PREFIX, Responses
from askless_engines.data.skip_logic import detect_skip_logic


def inspect_responses(responses: Responses, independent_rows: bool = False) -> Responses:
    """Return `responses` with a shared respondent for duplicated rows, and any skip logic.

    `independent_rows` states that no respondent has two rows, and disables duplicate detection.
    """
    if responses.is_inspected or not responses.instrument.items:
        return replace(responses, is_inspected=True)
    skip_logic = detect_skip_logic(responses)
    inspected = replace(
        responses, is_inspected=True, skip_logic_message=skip_logic and skip_logic.cause
    )
    if independent_rows:
        return inspected
    source_rows = responses.find_source_rows()
    duplicated = np.flatnonzero(np.bincount(source_rows)[source_rows] > 1)
    if not len(duplicated):
        return inspected
    # The digest keeps the ids of different files apart when they are pooled.
    prefix = f"{DUPLICATE_PREFIX}{sha256(responses.answers.tobytes()).hexdigest()[:12]}"
    respondents = (
        np.full(len(responses), None)
        if responses.respondents is None
        else responses.respondents.copy()
    )
    respondents[duplicated] = [f"{prefix}:{row}" for row in source_rows[duplicated].tolist()]
    return replace(inspected, respondents=respondents)
