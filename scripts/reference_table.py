"""Print our results next to the LSCAT paper's: `python -m scripts.reference_table`.

The published results are from its Tables 1 and 2, and the settings from its Table 3. The paper has
no always-ask item, and evaluates on the first 10,000 validation rows.
"""

from rich import box
from rich.console import Console
from rich.table import Table

from askless_engines.calibration.pipeline import calibrate
from askless_engines.config.request import CalibrationRequest, Stopping, Target
from askless_engines.studies.catalog import run_study
from tests.reference import reference_responses

PUBLISHED_OPTIONS = {"selection": "shift", "smoothing": 0}

# Engine, cutoff, certainty, options; then the paper's items, false alarms, missed and kappa.
PUBLISHED_RESULTS = [
    ("lscat", 5, 0.95, PUBLISHED_OPTIONS, (3.248, 0.003, 0.069, 0.947)),
    ("lscat", 5, 0.99, PUBLISHED_OPTIONS, (4.613, 0.000, 0.013, 0.991)),
    ("lscat", 10, 0.95, PUBLISHED_OPTIONS, (1.789, 0.001, 0.128, 0.921)),
    ("lscat", 10, 0.99, PUBLISHED_OPTIONS, (3.045, 0.000, 0.024, 0.985)),
    ("curtailment", 5, 0.9375, {}, (3.863, 0.008, 0.043, 0.955)),
    ("curtailment", 5, 0.9851, {}, (4.948, 0.004, 0.012, 0.984)),
    ("curtailment", 10, 0.96, {}, (1.786, 0.001, 0.165, 0.896)),
    ("curtailment", 10, 0.985, {}, (3.002, 0.001, 0.050, 0.967)),
    ("tree", 5, 0.5, {"cp": 0.007, "max_depth": 5}, (3.982, 0.030, 0.164, 0.826)),
    ("tree", 5, 0.5, {"cp": 0.0015, "max_depth": 6}, (4.780, 0.042, 0.093, 0.854)),
    ("tree", 10, 0.5, {"max_depth": 3}, (2.053, 0.017, 0.315, 0.709)),
    ("tree", 10, 0.5, {"max_depth": 4}, (3.000, 0.023, 0.225, 0.745)),
]


def measure_engine(engine, cutoff, certainty, options):
    """Return the mean length, false-alarm rate, miss rate and kappa on the validation rows."""
    request = CalibrationRequest(
        engine=engine,
        target=Target(cutoffs=(cutoff,)),
        stopping=Stopping(certainty=certainty),
        always_ask=(),
        options=options,
    )
    calibration = calibrate(reference_responses("nhanes/phq9_calibration.csv"), request)
    validation = reference_responses("nhanes/phq9_validation.csv").take(slice(10_000))
    result = run_study(validation, {"kind": "simulation"}, calibration=calibration).result
    return result["items"]["mean"], result["false_alarm_rate"], result["miss_rate"], result["kappa"]


if __name__ == "__main__":
    columns = "Engine", "Cutoff", "Setting", "Items", "False alarms", "Missed", "Kappa"
    table = Table(*columns, title="Askless / the paper", box=box.MARKDOWN)
    for engine, cutoff, certainty, options, published in PUBLISHED_RESULTS:
        option_text = ", ".join(f"{name} {value}" for name, value in options.items())
        pairs = zip(measure_engine(engine, cutoff, certainty, options), published, strict=True)
        table.add_row(
            engine,
            str(cutoff),
            option_text if engine == "tree" else f"certainty {certainty}",
            *(f"{actual:.3f} / {expected:.3f}" for actual, expected in pairs),
        )
    Console(width=120).print(table)
