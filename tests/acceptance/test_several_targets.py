"""One screener for the three DASS scales, against one screener for each."""

from dataclasses import replace

from askless_engines.data.instrument import Instrument
from scripts.validation_figures import DASS_CUTOFFS, run_simulation, split_alternate_rows
from tests.acceptance.screeners import fit_screener
from tests.reference import reference_responses


def test_one_model_is_shorter_than_three():
    rows = reference_responses("banks/dass42.csv")
    scores = [
        {"id": name, "items": [item.id for item in rows.instrument.items if item.scale == name]}
        for name in DASS_CUTOFFS
    ]
    instrument = Instrument(**rows.instrument.model_dump(), scores=scores)
    training, validation = split_alternate_rows(replace(rows, instrument=instrument))

    def simulate_targets(*targets):
        screener = fit_screener(training, engine="lscat", target=targets[0], targets=targets)
        return run_simulation(screener, validation)

    targets = [{"score": name, "cutoffs": [cutoff]} for name, cutoff in DASS_CUTOFFS.items()]
    joint = simulate_targets(*targets)
    separate_length = sum(simulate_targets(each)["items"]["mean"] for each in targets)
    assert [part["score_id"] for part in joint["targets"]] == list(DASS_CUTOFFS)
    for part in joint["targets"]:
        assert part["intervals"]["miss_rate"][0] <= 0.02
        assert part["intervals"]["false_alarm_rate"][0] <= 0.005
    assert joint["items"]["mean"] < separate_length
