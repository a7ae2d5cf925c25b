"""Freeze a release's interface and two synthetic databases, which every later release must accept.

Run `python -m scripts.freeze_release` once for each release.
"""

import gzip
import json
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from askless.core.settings import Settings
from askless.maintenance.backup import create_backup
from askless_engines.registry import BUILTIN_ENGINES
from scripts.public_interface import describe_interface
from tests.harness import ApiClient, Service, assert_success, run_service
from tests.shapes import publish_shape
from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers
from tests.translations import translate_instrument

ROOT = Path(__file__).parents[1]
OUTPUT_DIRECTORY = ROOT / "tests/promises/released"

# One of each kind, with options that keep it quick.
STUDY_OPTIONS = {
    "classifiers": {"outcome": "case", "methods": ["logistic"]},
    "consistency": {"outcome": "case", "method": "logistic", "iterations": 10, "draws": 100},
    "engines": {"target": {"cutoffs": [10]}, "engines": ["curtailment", "fixed"]},
    "item_analysis": {"group": "case"},
    "scales": {"shuffles": 20},
    "short_form": {"outcome": "case", "resamples": 40, "folds": 2, "clusters": 2},
    "trees": {"outcome": "case", "folds": 2, "resamples": 1, "benchmarks": False, "max_depth": 2},
}
OTHER_REQUESTS = {
    "outcome": {"target": {"outcome": "case"}},
    "extrapolated": {"stopping": {"bound_method": "extrapolated"}},
    "sum": {"target": {"estimate": "sum"}},
    "theta": {
        "engine": "irt",
        "target": {"estimate": "theta"},
        "options": {"model": "partial_credit"},
    },
}


def upload_dataset(admin: ApiClient, row_count: int) -> str:
    answers = generate_phq9_answers(row_count)
    rows = [[f"p{index}", int(row[:3].sum() > 3), *row] for index, row in enumerate(answers)]
    mapping = {"respondent": "who", "keep": ["case"]}
    return admin.create_dataset(format_as_csv(rows, ["who", "case", *PHQ9_ITEMS]), mapping=mapping)


def store_results(service: Service) -> None:
    """Store a calibration of each engine and kind of target, with sessions and what uses them."""
    admin = service.create_staff_client("admin")
    dataset = upload_dataset(admin, 900)
    requests = {engine: {"engine": engine, "cutoffs": [5, 10]} for engine in BUILTIN_ENGINES}
    requests |= OTHER_REQUESTS
    with service.run_worker():
        for name, request in requests.items():
            calibration = admin.run_calibration(dataset, **request)["id"]
            admin.publish_screener(name, calibration)
            for answer in (0, 1, None):
                admin.complete_session(admin.start_session(name, subject="synthetic"), answer)
        assert_success(admin.submit_response(admin.start_session(), 2))
        pooling = {"screener": "lscat", "pool": [dataset]}
        assert_success(admin.post("/v1/datasets/from-sessions", json=pooling))
        admin.run_study("simulation", dataset=dataset, calibration=calibration)
    store_instruments(admin)
    schedule = {"subject": "synthetic", "screeners": ["phq9"], "every_days": 14, "count": 3}
    assert_success(admin.post("/v1/schedules", json=schedule), 201)


def store_instruments(admin: ApiClient) -> None:
    """Store a translated session of a low direction, of several targets and of a gate."""
    for name in ("wellbeing", "distress", "trauma"):
        publish_shape(admin, name)
        translate_instrument(admin, name, "fr")
        admin.complete_session(admin.start_session(name, subject="synthetic", language="fr"), 1)


def queue_jobs(service: Service) -> None:
    """Queue a calibration and a study of each kind, with no worker to run them."""
    admin = service.create_staff_client("admin")
    dataset = upload_dataset(admin, 200)
    request = {"dataset": dataset, "target": {"cutoffs": [10]}}
    assert_success(admin.post("/v1/calibrations", json=request), 202)
    builtin = assert_success(admin.get("/v1/screeners/phq9"))["calibration"]
    for kind, options in (STUDY_OPTIONS | {"simulation": {"calibration": builtin}}).items():
        request = {"kind": kind, "dataset": dataset, **options}
        assert_success(admin.post("/v1/studies", json=request), 202)


def dump_database(populate: Callable[[Service], None]) -> bytes:
    """Return a backup of a new database that `populate` has filled."""
    with TemporaryDirectory() as data_directory:
        backup = Path(data_directory, "backup")
        with run_service(Settings(data_dir=data_directory)) as service:
            populate(service)
            create_backup(service.database, backup)
        return backup.read_bytes()


def write_snapshot(suffix: str, content: bytes) -> None:
    path = OUTPUT_DIRECTORY / f"{version('askless')}{suffix}"
    with path.open("xb") as file:  # An earlier release's snapshot must never be replaced.
        file.write(gzip.compress(content, mtime=0))


def main() -> None:
    write_snapshot(".gz", dump_database(store_results))
    write_snapshot(".queue.gz", dump_database(queue_jobs))
    write_snapshot(".interface.json.gz", json.dumps(describe_interface(ROOT / "docs")).encode())


if __name__ == "__main__":
    main()
