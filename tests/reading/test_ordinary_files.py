"""Unambiguous clinic files are read without a mapping, whatever their size and severity."""

import numpy as np
import pandas as pd
import pytest

from askless.instruments.builtin import builtin_instrument


@pytest.mark.parametrize("instrument_id", ["phq9", "gad7"])
@pytest.mark.parametrize("row_count", [5, 12, 60, 400, 5_000])
@pytest.mark.parametrize(("mean_severity", "top_option"), [(-2, 1), (-1, 2), (0, 3), (1, 3)])
def test_clinic_file_needs_no_mapping(reader, instrument_id, row_count, mean_severity, top_option):
    instrument, rng = builtin_instrument(instrument_id), np.random.default_rng(row_count)
    clinicians = np.sort(rng.integers(25, size=row_count))
    severity = rng.normal(mean_severity, 0.8, row_count) + rng.normal(0, 0.5, 25)[clinicians]
    latent = rng.normal(severity[:, None], 0.7, (row_count, len(instrument.items)))
    answers = np.digitize(latent, [0, 1, 1.8]).clip(max=top_option)
    columns = {
        "id": range(1, row_count + 1),
        "site": clinicians // 5,
        "age": rng.integers(18, 90, row_count),
        "date": [f"2024-03-{day:02}" for day in rng.integers(1, 29, row_count)],
        "assessor_id": [f"C{number}" for number in clinicians],
        **dict(zip(instrument.item_ids, answers.T, strict=True)),
        "total": answers.sum(axis=1),
    }
    content = pd.DataFrame(columns).to_csv(index=False)
    assert reader.read_answers(content, instrument) == answers.tolist()
