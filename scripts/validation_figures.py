"""Print the figures of docs/methods/validation.md: `python -m scripts.validation_figures`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from askless_engines.calibration.pipeline import build_calibration
from askless_engines.calibration.selection import select_engine
from askless_engines.config.request import CalibrationRequest
from askless_engines.core.progress import ignore_progress
from askless_engines.data.instrument import Instrument
from askless_engines.runtime.calibration import Calibration
from askless_engines.studies.catalog import run_study
from tests.reference import reference_responses

BUILTIN_PATH = Path(__file__).parents[1] / "app/askless/screeners/builtin/phq9.json"
BANDS = (5, 10, 15, 20)
DASS_CUTOFFS = {"depression": 14, "anxiety": 10, "stress": 19}
LONG_INSTRUMENT_CUTOFFS = {"dass42": 86, "tmas50": 41, "spi135": 557}
SPLIT_COUNT = 10


@threadpool_limits.wrap(limits=1)  # as `calibrate` does, since rounding can move a threshold
def fit_calibration(training, *cutoffs, **request):
    request = CalibrationRequest(**{"target": {"cutoffs": cutoffs}} | request)
    return build_calibration(select_engine(training, request, ignore_progress).fits)


def run_simulation(calibration, rows):
    return run_study(rows, {"kind": "simulation"}, calibration=calibration).result


def print_result(label, calibration, rows):
    result = run_simulation(calibration, rows)
    rates = (
        " / ".join(f"{errors[rate]:.2%}" for errors in result.get("cutoffs", [result]))
        for rate in ("miss_rate", "false_alarm_rate")
    )
    extra_metrics = [
        f"{name} {result[name]:.4f}" for name in ("band_accuracy", "auc") if name in result
    ]
    print(label, f"{result['items']['mean']:.2f}", *rates, *extra_metrics, sep=" | ", flush=True)


def split_alternate_rows(rows):
    return rows.take(slice(0, None, 2)), rows.take(slice(1, None, 2))


def print_phq9_results():
    training = reference_responses("nhanes/phq9_calibration.csv")
    validation = reference_responses("nhanes/phq9_validation.csv")
    all_responses = reference_responses("nhanes/phq9_outcomes.csv")
    builtin = Calibration.model_validate_json(BUILTIN_PATH.read_text())
    print_result("shipped", builtin, validation)
    print_result(
        "shipped, in care",
        builtin,
        all_responses.take(all_responses.columns["saw_professional"] == 1),
    )
    for engine in ("lscat", "irt", "curtailment", "tree"):
        for cutoff in BANDS:
            print_result(
                f"{engine} {cutoff}", fit_calibration(training, cutoff, engine=engine), validation
            )
        small_sample = fit_calibration(training.take(slice(300)), 10, engine=engine)
        print_result(f"{engine} 10, 300 rows", small_sample, validation)
    print_result("bands", fit_calibration(training, *BANDS), validation)
    certain = fit_calibration(training, *BANDS, stopping={"certainty": 0.99}, always_ask=())
    print_result("bands at .99", certain, validation)


def print_long_instrument_results():
    for name, cutoff in LONG_INSTRUMENT_CUTOFFS.items():
        rows = reference_responses(f"banks/{name}.csv")
        training, validation = split_alternate_rows(rows.take(rows.full_form))
        for engine in ("lscat", "auto"):
            calibration = fit_calibration(training, cutoff, engine=engine)
            print_result(f"{name} {engine}: {calibration.request.engine}", calibration, validation)


def print_several_target_results():
    rows = reference_responses("banks/dass42.csv")
    scores = [
        {"id": name, "items": [item.id for item in rows.instrument.items if item.scale == name]}
        for name in DASS_CUTOFFS
    ]
    instrument = Instrument(**rows.instrument.model_dump(), scores=scores)
    training, validation = split_alternate_rows(replace(rows, instrument=instrument))
    targets = [{"score": name, "cutoffs": [cutoff]} for name, cutoff in DASS_CUTOFFS.items()]
    for group in [targets, *([target] for target in targets)]:
        calibration = fit_calibration(training, engine="auto", target=group[0], targets=group)
        for part in run_simulation(calibration, validation)["targets"]:
            print(
                f"dass42 {part['score_id']}, 1 of {len(group)}: {calibration.request.engine} | "
                f"{part['items']['mean']:.2f} | {part['miss_rate']:.2%} | "
                f"{part['false_alarm_rate']:.2%}"
            )


def print_outcome_results():
    training, validation = split_alternate_rows(reference_responses("banks/yrbs86.csv"))
    for engine in ("lscat", "factor_mixture"):
        for stopping in ({"certainty": 1, "max_items": 6}, {}):
            request = {"engine": engine, "target": {"outcome": "attempt"}, "stopping": stopping}
            calibration = fit_calibration(training, **request)
            print_result(f"yrbs86 {engine} {stopping}", calibration, validation)


def print_small_sample_results():
    promis = reference_responses("banks/promis28.csv")
    promis = promis.take(promis.full_form)
    cutoff = int(np.percentile(promis.scoring.compute_totals(promis.answers), 80))
    orders = [np.random.default_rng(seed).permutation(len(promis)) for seed in range(SPLIT_COUNT)]
    for row_count in (100, 400):
        for engine in ("lscat", "irt"):
            request = {"engine": engine, "stopping": {"mean_items": 4}}
            results = [
                run_simulation(
                    fit_calibration(promis.take(order[:row_count]), cutoff, **request),
                    promis.take(order[row_count:]),
                )
                for order in orders
            ]
            items = np.mean([result["items"]["mean"] for result in results])
            error_rates = np.array([1 - result["accuracy"] for result in results])
            standard_error = error_rates.std(ddof=1) / SPLIT_COUNT**0.5
            print(
                f"promis28 {cutoff}, {engine}, {row_count} rows | {items:.2f} | misclassified "
                f"{error_rates.mean():.2%}, standard error {standard_error:.2%}"
            )


if __name__ == "__main__":
    print("Calibration | Items | Missed | False alarms")
    print_phq9_results()
    print_long_instrument_results()
    print_several_target_results()
    print_outcome_results()
    print_small_sample_results()
