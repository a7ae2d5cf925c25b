"""Fit the built-in PHQ-9 screener: `python -m scripts.fit_phq9`.

It reads `nhanes/phq9_calibration.csv` in the directory that `ASKLESS_REFERENCE_DATA` names.
"""

from pathlib import Path

from askless_engines.calibration.pipeline import calibrate
from askless_engines.config.request import CalibrationRequest, Stopping, Target
from tests.reference import reference_responses

OUTPUT_PATH = Path(__file__).parents[1] / "app/askless/screeners/builtin/phq9.json"
CREDIT = (
    "Fitted to 10,343 adults in the US National Health and Nutrition Examination Survey (NHANES), "
    "2005-2012, by the Centers for Disease Control and Prevention (CDC). They are the general "
    "population: check the error rates on your own patients."
)

if __name__ == "__main__":
    request = CalibrationRequest(
        target=Target(cutoffs=(10,)), stopping=Stopping(finish_positives=True)
    )
    calibration = calibrate(reference_responses("nhanes/phq9_calibration.csv"), request)
    credited = calibration.model_copy(update={"notes": (CREDIT, *calibration.notes)})
    OUTPUT_PATH.write_text(credited.model_dump_json() + "\n")
    print(f"Wrote {OUTPUT_PATH}")
