"""Each kind of study over HTTP, on a small and a large item bank.

The options are the defaults. `engines`, `trees` and `classifiers` also run on the released commit,
so `engines` names the engines of that commit.
"""

from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.harness import Result, load_reference, measure_call
from benchmarks.released import RELEASED_NAME, use_released_commit
from benchmarks.services import (
    compute_score_percentile,
    create_settings,
    run_askless_server,
    upload_responses,
)
from tests.harness import ApiClient

OUTCOMES_BY_BANK = {"promis28": "cesd_16", "spi135": "smoker"}
RELEASED_ENGINES = ["lscat", "curtailment", "tree", "irt", "fixed"]
COMPARED_KINDS = ("engines", "trees", "classifiers")
MIN_RATIOS_BY_BANK = {"spi135": 3}


def run_benchmark() -> Iterator[Result]:
    with ExitStack() as stack:
        admin = _start_server(stack)
        released_admin = _start_released_server(stack)
        for bank in OUTCOMES_BY_BANK:
            yield from _measure_bank(admin, released_admin, bank)


def _measure_bank(admin: ApiClient, released_admin: ApiClient, bank: str) -> Iterator[Result]:
    responses, outcome = load_reference(f"banks/{bank}.csv"), OUTCOMES_BY_BANK[bank]
    dataset_id = upload_responses(admin, responses)
    released_dataset_id = upload_responses(released_admin, responses)
    cutoffs = [compute_score_percentile(responses, 80)]
    calibration = admin.run_calibration(dataset_id, cutoffs, engine="lscat")
    options_by_kind = {
        "simulation": {"calibration": calibration["id"]},
        "engines": {"target": {"cutoffs": cutoffs}, "engines": RELEASED_ENGINES},
        "trees": {"outcome": outcome},
        "classifiers": {"outcome": outcome},
        "short_form": {"outcome": outcome},
        "scales": {},
        "consistency": {"outcome": outcome, "method": "forest"},
    }
    for kind, options in options_by_kind.items():
        name = f"Study `{kind}`, {bank}"
        seconds, study = measure_call(admin.run_study, kind, dataset=dataset_id, **options)
        if kind not in COMPARED_KINDS:
            yield Result(name, seconds)
            continue
        released_seconds, released_study = measure_call(
            released_admin.run_study, kind, dataset=released_dataset_id, **options
        )
        yield Result(
            name,
            seconds,
            peer_name=RELEASED_NAME,
            peer_value=released_seconds,
            min_ratio=MIN_RATIOS_BY_BANK.get(bank),
            is_correct=_list_methods(study, outcome) == _list_methods(released_study, outcome),
        )


def _start_server(stack: ExitStack) -> ApiClient:
    return stack.enter_context(run_askless_server(stack.enter_context(create_settings()))).admin


def _start_released_server(stack: ExitStack) -> ApiClient:
    """Call it last: every process that starts before `stack` closes runs the released source."""
    stack.enter_context(use_released_commit())
    return _start_server(stack)


def _list_methods(study: dict, outcome: str) -> list[str]:
    """Return the engines or methods that a study evaluated, sorted."""
    result = study["result"]
    if study["kind"] == "engines":
        return sorted(result["engines"])
    return sorted(result["outcomes"][outcome]["methods"])
