"""Stored studies whose rates release 0.1.0 defined differently."""

from askless.studies.tables import studies
from tests.harness import assert_success
from tests.synthetic import format_as_csv, generate_phq9_answers


def test_released_simulation_with_undetermined_sessions_has_warning(service, admin, worker):
    dataset = admin.create_dataset(format_as_csv(generate_phq9_answers(300)))
    calibration = admin.run_calibration(dataset, engine="curtailment", stopping={"max_items": 3})
    simulation = admin.run_study("simulation", dataset=dataset, calibration=calibration["id"])
    assert "Run this study again" not in " ".join(simulation["summary"])
    with service.database.begin_write() as tx:
        report = tx.execute(studies.select()).one().report
        del report["result"]["undetermined_rate"]
        tx.execute(studies.update().values(report=report))
    stored = assert_success(admin.get(f"/v1/studies/{simulation['id']}"))
    assert stored["summary"][0].startswith("Run this study again")
