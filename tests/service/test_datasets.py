import numpy as np
import pytest

from askless.core.caller import SYSTEM
from askless.datasets import storage
from askless.datasets.reading.summary import summarize_responses
from askless.datasets.schemas import Origin
from askless.instruments.builtin import builtin_instrument
from askless_engines.data.responses import Responses
from tests.harness import assert_error_response, assert_success
from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers

VALUES = generate_phq9_answers(200)


def load_rows(service, dataset):
    with service.database.begin_read() as tx:
        return storage.load_responses(tx, dataset["id"])


def test_upload_is_summarized_and_stored(service, admin):
    text = format_as_csv([*VALUES, [1, *[""] * 8], [""] * 9])
    dataset = assert_success(admin.post_dataset(text, name="<b>.csv"), 201)
    assert (dataset["name"], dataset["rows"], dataset["complete_rows"]) == ("<b>.csv", 201, 200)
    assert dataset["mean_score"] == pytest.approx(VALUES.sum(axis=1).mean())
    assert assert_success(admin.get(f"/v1/datasets/{dataset['id']}")) == dataset
    assert load_rows(service, dataset).answers.tolist() == [*VALUES.tolist(), [1, *[-1] * 8]]


def test_mapping_part_accepts_file_and_is_validated(admin):
    files = {
        "file": ("a.csv", format_as_csv([[9] + [0] * 8])),
        "mapping": ("m.json", '{"missing": [9]}'),
    }
    assert (
        assert_success(admin.post("/v1/datasets", files=files, data={"instrument": "phq9"}))["rows"]
        == 1
    )
    problem = assert_error_response(
        admin.post_dataset(format_as_csv(VALUES), mapping={"mising": [9]}), 422
    )
    assert "mapping.mising" in problem["detail"]


def test_storage_round_trips_across_blocks(service, monkeypatch):
    monkeypatch.setattr(storage, "BLOCK_BYTES", 1_000)
    labels = np.array([None if n % 3 else f"é{n}" for n in range(200)], dtype=object)
    columns = {"age": np.where(VALUES[:, 0] > 1, np.nan, 0.1), "text": labels}
    given = Responses(
        builtin_instrument("phq9"),
        VALUES.astype(np.int8),
        columns,
        labels,
        VALUES[:, 1] > 0,
        labels,
    )
    stored = storage.store_dataset(
        service.database, SYSTEM, "all", Origin(kind="upload"), given, summarize_responses(given)
    )
    loaded = load_rows(service, stored.model_dump())
    for field in ("answers", "columns", "respondents", "adaptive", "sources"):
        np.testing.assert_equal(getattr(loaded, field), getattr(given, field))


def test_split_is_stratified_seeded_and_grouped(service, admin):
    rows = [[n // 2, int(n < 40), *row] for n, row in enumerate(VALUES)]
    mapping = {"respondent": "who", "keep": ["dx"]}
    dataset_id = admin.create_dataset(
        format_as_csv(rows, ["who", "dx", *PHQ9_ITEMS]), mapping=mapping
    )

    def split(seed):
        request = {"validation_share": 0.25, "target": {"outcome": "dx"}, "seed": seed}
        parts = assert_success(admin.post(f"/v1/datasets/{dataset_id}/split", json=request), 201)
        return [load_rows(service, parts[use]) for use in ("calibration", "validation")]

    calibration, validation = split(seed=1)
    assert (len(calibration), len(validation), validation.columns["dx"].sum()) == (150, 50, 10)
    assert set(calibration.respondents).isdisjoint(validation.respondents)
    assert (
        set(split(1)[1].respondents) == set(validation.respondents) != set(split(2)[1].respondents)
    )


def test_instruments_are_immutable_and_versioned(admin):
    gad7 = assert_success(admin.get("/v1/instruments/gad7"))
    assert assert_success(admin.post("/v1/instruments", json=gad7), 201) == gad7
    edit = gad7 | {"items": gad7["items"][:2]}
    assert_error_response(admin.post("/v1/instruments", json=edit), 409, "instrument_exists")
    assert_error_response(
        admin.post("/v1/instruments", json=edit | {"id": "gad2", "replaces": "gad"}), 404
    )
    assert_success(
        admin.post("/v1/instruments", json=edit | {"id": "gad2", "replaces": "gad7"}), 201
    )
    listed = assert_success(admin.get("/v1/instruments"))["items"]
    assert [instrument["id"] for instrument in listed] == ["gad2", "gad7", "phq9"]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_invalid_instrument_error_names_cause(admin):
    gad7 = assert_success(admin.get("/v1/instruments/gad7")) | {"id": "mine"}
    first = gad7["items"][0]
    causes = {
        "item id gad1 more than once": [first, first],
        "alerts on [4]": [first | {"alert_values": [4]}],
        "option value 0 more than once": [first | {"options": first["options"][:1] * 2}],
        "at most 500": [first | {"id": f"q{n}"} for n in range(501)],
    }
    for cause, items in causes.items():
        assert (
            cause
            in assert_error_response(
                admin.post("/v1/instruments", json=gad7 | {"items": items}), 422
            )["detail"]
        )
