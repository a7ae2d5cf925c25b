"""Filling in translation sheets with invented wording."""

import csv
import io
import re

from tests.harness import assert_success

MARKERS = {"ar": "نص تجريبي", "fr": "Essai été", "es": "Prueba", "en": "Test", "pt-BR": "Ensaio"}
OPTIONS = [{"value": 0, "label": "Never"}, {"value": 1, "label": "Often"}]
GARDEN = {
    "id": "garden",
    "title": "Garden check",
    "instructions": 'Think of "last week", please;\nthen answer.',
    "items": [
        {"id": "a", "text": "I felt unsafe outdoors", "options": OPTIONS, "alert_values": [1]},
        {"id": "b", "text": "=1+1 <b>weeds</b>", "options": OPTIONS},
        {"id": "c", "text": "Beds dug", "options": [{"value": n, "label": str(n)} for n in (0, 1)]},
    ],
    "scores": [{"id": "total", "title": "Toil", "bands": [{"min": 0, "label": "Light"}]}],
}


def publish_instrument(admin, instrument):
    assert_success(admin.post("/v1/instruments", json=instrument))
    request = {"instrument": instrument["id"], "engine": "fixed", "target": {"cutoffs": [2]}}
    calibration = assert_success(admin.post("/v1/calibrations", json=request), 202)
    admin.publish_screener(instrument["id"], calibration["id"])


def download_rows(admin, instrument, language):
    response = admin.get(f"/v1/instruments/{instrument}/translations/{language}")
    assert response.status_code == 200, response.text
    return list(csv.reader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


def fill_rows(rows, marker):
    """Translate each row as `marker` and its key, except those that repeat an earlier row."""
    filled = [rows[0]]
    for key, source, _, note in rows[1:]:
        text = " ".join([marker, key, *re.findall(r"\{\w+\}", source)])
        filled.append([key, source, "" if note.startswith("If blank") else text, note])
    return filled


def format_rows(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode(encoding, "replace")


def upload_sheet(admin, instrument, language, content):
    path = f"/v1/instruments/{instrument}/translations/{language}"
    return admin.put(path, files={"file": ("sheet", content)})


def translate_instrument(admin, instrument, language, marker=None):
    rows = fill_rows(download_rows(admin, instrument, language), marker or MARKERS[language])
    return assert_success(upload_sheet(admin, instrument, language, format_rows(rows)))
