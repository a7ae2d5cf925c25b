"""A step of a theta session on published parameters, against mirtCAT, in CPU time.

A step applies an answer, updates theta and its standard error, and selects the next item. Both
sides give real respondents six items of the PROMIS depression bank. The stepper starts with an
empty cache, and the note has its time for a state that no earlier session reached.
"""

from collections.abc import Iterator

from askless_engines.calibration.published import calibrate_instrument
from askless_engines.config.request import CalibrationRequest
from askless_engines.evaluation.simulation import simulate
from askless_engines.runtime.stepper import Stepper
from benchmarks.bench_next_item import run_sessions
from benchmarks.harness import Result, load_reference, measure_cpu
from benchmarks.peers import run_r_script
from tests.reference import get_reference_path, read_graded_parameters

PARAMETER_FILE = "irt/promis28_parameters.csv"
PEER_CRITERIA = {
    "posterior_variance": "MEPV",
    "posterior_weighted_information": "MPWI",
    "fisher": "MI",
}
ITEM_COUNT = 6
PEER_RESPONDENT_COUNT = 40  # mirtCAT caches nothing between sessions, so fewer give the same time


def run_benchmark() -> Iterator[Result]:
    responses = load_reference("banks/promis28.csv", complete_only=True)
    peer_responses = responses.take(slice(PEER_RESPONDENT_COUNT))
    for selection, criterion in PEER_CRITERIA.items():
        request = {
            "engine": "irt",
            "target": {"estimate": "theta"},
            "stopping": {"min_items": ITEM_COUNT, "max_items": ITEM_COUNT},
            "options": {
                "parameters": read_graded_parameters(PARAMETER_FILE),
                "selection": selection,
            },
        }
        calibration = calibrate_instrument(
            responses.instrument, CalibrationRequest.model_validate(request)
        )
        seconds, step_count = measure_cpu(run_sessions, Stepper(calibration), responses.answers)
        parameter_path = get_reference_path(PARAMETER_FILE)
        peer = run_r_script(
            "mirtcat_theta.R", peer_responses, parameter_path, criterion, ITEM_COUNT
        )
        simulation = simulate(calibration, responses)
        paths = [simulation.get_asked_items(row).tolist() for row in range(len(responses))]
        states = {
            tuple(answers[path[:length]].tolist())
            for answers, path in zip(responses.answers, paths, strict=True)
            for length in range(ITEM_COUNT + 1)
        }
        peer_paths = [session["items"] for session in peer["sessions"]]
        yield Result(
            f"Theta step, {selection}",
            1_000 * seconds / step_count,
            "ms",
            peer_name=f"mirtCAT {criterion}",
            peer_value=1_000 * peer["seconds_per_step"],
            min_ratio=50,
            # MEPV weights the possible answers at the point estimate, so its items differ.
            is_correct=criterion == "MEPV" or peer_paths == paths[:PEER_RESPONDENT_COUNT],
            note=f"{len(responses):,} respondents; {1_000 * seconds / len(states):.2f} ms uncached",
        )
