"""The definitions of change, against enumeration and against real responses at two visits."""

import random
from collections import Counter
from itertools import product

import pandas as pd
import pytest

from askless.core.caller import SYSTEM
from askless.sessions.change import classify_change, classify_remission, classify_response
from askless.sessions.history import HistoryQuery, get_history
from askless.sessions.lifecycle import create_session
from askless.sessions.schemas import SessionRequest
from askless.sessions.service import Submission, submit_responses
from askless_engines.data.instrument import Score
from tests.harness import assert_success
from tests.reference import get_reference_path

RELIABLE_CHANGES = {"phq9": 6, "gad7": 4}


def classify_exact_scores(first, second, reliable_change):
    """Return the findings for two exact scores, straight from the definitions."""
    change = "unchanged"
    if abs(first - second) >= reliable_change:
        change = "improved" if second < first else "deteriorated"
    if first < 10:
        return {"change": change, "response": None, "remission": None}
    return {
        "change": change,
        "response": "yes" if 2 * second <= first else "no",
        "remission": "yes" if second < 5 else "no",
    }


def test_finding_is_stated_only_if_every_pair_of_scores_agrees():
    generator, score = random.Random(0), Score(id="total", reliable_change=6)
    for _ in range(2_000):
        lows = generator.choices(range(22), k=2)
        first, second = ((low, low + generator.choice((0, 0, 1, 2, 6))) for low in lows)
        pairs = product(range(first[0], first[1] + 1), range(second[0], second[1] + 1))
        expected_findings = [classify_exact_scores(*pair, 6) for pair in pairs]
        for name, finding in {
            "change": classify_change(score, first, second),
            "response": classify_response(first, second),
            "remission": classify_remission(first, second),
        }.items():
            possible = {truth[name] for truth in expected_findings}
            assert finding == (possible.pop() if len(possible) == 1 else "uncertain")


def test_change_follows_direction_and_tolerates_rounding():
    score = Score(id="total", direction="low", reliable_change=0.2)
    assert classify_change(score, (0.1, 0.1), (0.3, 0.3)) == "improved"
    assert classify_change(score, (0.3, 0.3), (0.1, 0.1)) == "deteriorated"
    assert classify_change(Score(id="total"), (0, 0), (9, 9)) is None


def run_visits(database, table, full_form):
    """Run each row through both screeners, and return the second entries by subject."""
    with database.begin_write(SYSTEM) as tx:
        for row, screener in product(table.to_dict("records"), RELIABLE_CHANGES):
            subject = str(row["respondent"])
            request = SessionRequest(screener=screener, subject=subject, full_form=full_form)
            session, _ = create_session(tx, request)
            answers = [(item, row[item]) for item in row if item.startswith(screener[:3])]
            submit_responses(tx, session.id, Submission(answers, "form"))
        return {
            (respondent, entry.instrument): entry
            for respondent in table.respondent.unique()
            for entry in get_history(tx, HistoryQuery(subject=str(respondent))).items[2:]
        }


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize("full_form", [True, False])
def test_two_visits_match_independent_calculation(service, admin, full_form):
    table = pd.read_csv(get_reference_path("banks/phq9_gad7_two_visits.csv")).sort_values("visit")
    entries = run_visits(service.database, table, full_form)
    (site,) = assert_success(admin.get("/v1/reports/outcomes"))["sites"]
    assert len(entries) == 2 * 403
    assert site["alerts"]["raised"] == (table.phq9 > 0).sum()
    for outcomes in site["scores"]:
        name, counts = outcomes["instrument"], Counter()
        totals = table.assign(total=table.filter(like=name[:3]).sum(axis=1))
        totals = totals.pivot(index="respondent", columns="visit", values="total")
        for respondent, first, second in totals.itertuples():
            truth = classify_exact_scores(first, second, RELIABLE_CHANGES[name])
            for finding, expected in truth.items():
                stated = getattr(entries[respondent, name], finding)
                assert stated == expected or (stated == "uncertain" and not full_form)
            counts[truth["change"]] += 1
            counts.update(finding for finding, value in truth.items() if value == "yes")
        case_count = (totals[1] >= 10).sum()
        expected = {
            "positive": (case_count, 403),
            "followed_up": (403, 403),
            "positive_followed_up": (case_count, case_count),
            **{key: (counts[key], 403) for key in ("improved", "unchanged", "deteriorated")},
            **{key: (counts[key], case_count) for key in ("response", "remission")},
        }
        assert outcomes["screened"] == 403
        assert min(counts.values()) > 0
        for key, (count, denominator) in expected.items():
            measure = outcomes[key]
            if full_form:
                assert measure == {"count": count, "denominator": denominator, "uncertain": 0}
            elif key in ("improved", "unchanged", "deteriorated"):
                assert measure["count"] <= count <= measure["count"] + measure["uncertain"]
