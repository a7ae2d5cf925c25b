"""Building the outcomes report. It reads every session of a period, so it runs in a child."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from functools import lru_cache, partial
from itertools import groupby, islice
from operator import attrgetter
from statistics import median

from askless.audit.service import record_audit_entry
from askless.calibrations.loaded import LoadedCalibration, get_loaded_calibration
from askless.core.caller import Caller
from askless.database.connection import disable_timeouts
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.outcomes.schemas import (
    AlertOutcomes,
    Measure,
    OutcomesReport,
    OutcomesRequest,
    ScoreOutcomes,
    SiteOutcomes,
    get_definitions,
    iter_measure_rows,
)
from askless.sessions.change import (
    MIN_BASELINE_SCORE,
    classify_change,
    classify_remission,
    classify_response,
    has_response_criteria,
)
from askless.sessions.decisions import Measurement, ScoreRange, measure_scores
from askless.sessions.subjects import resolve_site
from askless.sessions.visits import (
    AlertTimes,
    Visit,
    iter_alert_times,
    iter_response_logs,
    iter_site_visits,
)
from askless.sessions.wording import format_score_name
from askless.sites.service import get_time_zone, list_site_names
from askless_engines.data.instrument import Score
from askless_engines.report.formatting import format_csv

PAIRS_PER_BATCH = 250
_CACHED_CALIBRATION_COUNT = 32
CSV_COLUMNS = (
    *("site", "since", "until", "instrument", "score_id"),
    *("measure", "value", "denominator", "uncertain", "definition"),
)

_GetCalibration = Callable[[str], LoadedCalibration]


@dataclass(slots=True)
class _FindingCounter:
    """The number of subjects with each value of each finding, for one score."""

    calibration: LoadedCalibration
    counts: defaultdict[str, Counter[object]] = field(default_factory=lambda: defaultdict(Counter))

    def add_baseline(self, baseline: Measurement, *, is_followed_up: bool) -> None:
        self.counts["followed_up"][is_followed_up] += 1
        if baseline.result:
            self.counts["result"][baseline.result] += 1
        if baseline.result == "eligible":
            self.counts["positive_followed_up"][is_followed_up] += 1

    def add_change(self, score: Score, baseline: ScoreRange, later: ScoreRange) -> None:
        self.counts["change"][classify_change(score, baseline, later)] += 1
        if baseline[0] >= MIN_BASELINE_SCORE:
            self.counts["response"][classify_response(baseline, later)] += 1
            self.counts["remission"][classify_remission(baseline, later)] += 1

    def build_measure(self, finding: str, value: object) -> Measure:
        counts = self.counts[finding]
        uncertain_count = counts["uncertain"] + counts["undetermined"]
        return Measure(count=counts[value], denominator=counts.total(), uncertain=uncertain_count)


def build_outcomes_report(
    database: Database, caller: Caller, request: OutcomesRequest
) -> OutcomesReport:
    with database.begin_read(caller) as tx:
        disable_timeouts(tx.connection)
        is_every_site = request.site is None and caller.role == "admin"
        sites = list_site_names(tx) if is_every_site else [resolve_site(tx, request.site)]
        record_audit_entry(tx, "session.report", site=None if is_every_site else sites[0])
        return OutcomesReport(
            since=request.since,
            until=request.until,
            follow_up_days=request.follow_up_days,
            sites=[_build_site_outcomes(tx, site, request) for site in sites],
            definitions=get_definitions(),
        )


def format_report_csv(report: OutcomesReport) -> str:
    """Return one row for each measure of each site and score."""
    period = [day.isoformat() if day else None for day in (report.since, report.until)]
    rows = [
        (
            *(site.site, *period, getattr(part, "instrument", None)),
            *(getattr(part, "score_id", None), row.name, row.value),
            *((row.measure.denominator, row.measure.uncertain) if row.measure else (None, None)),
            row.definition,
        )
        for site in report.sites
        for part in (*site.scores, site.alerts, site)
        for row in iter_measure_rows(part)
    ]
    return format_csv([CSV_COLUMNS, *rows])


def _build_site_outcomes(tx: Transaction, site: str, request: OutcomesRequest) -> SiteOutcomes:
    zone = get_time_zone(tx, site)
    start = datetime.combine(request.since or date(1900, 1, 1), time.min, zone)
    end = datetime.combine(request.until or date(3000, 1, 1), time.max, zone)
    follow_up_period, anonymous_count = timedelta(days=request.follow_up_days), 0
    # The process's cache takes a lock, which would cost as much as reading a visit.
    get_calibration = lru_cache(_CACHED_CALIBRATION_COUNT)(partial(get_loaded_calibration, tx))

    def iter_compared_visits() -> Iterator[list[Visit]]:
        nonlocal anonymous_count
        groups = groupby(iter_site_visits(tx, site, start), attrgetter("subject", "subject_system"))
        for (subject, _), visits in groups:
            if subject is None:
                anonymous_count += sum(visit.authored_at <= end for visit in visits)
            else:
                yield from _select_visits(get_calibration, visits, end, follow_up_period)

    counters = _count_findings(tx, get_calibration, iter_compared_visits())
    return SiteOutcomes(
        site=site,
        time_zone=zone.key,
        sessions_without_subject=anonymous_count,
        scores=[_build_score_outcomes(counters[key], key[1]) for key in sorted(counters)],
        alerts=_build_alert_outcomes(iter_alert_times(tx, site, start, end)),
    )


def _select_visits(
    get_calibration: _GetCalibration,
    visits: Iterable[Visit],
    end: datetime,
    follow_up_period: timedelta,
) -> Iterable[list[Visit]]:
    """Return one subject's baseline of each instrument, followed by its last follow-up if any."""
    selected: dict[str, list[Visit]] = {}
    for visit in visits:
        instrument_id = get_calibration(visit.calibration_id).instrument.id
        if pair := selected.get(instrument_id):
            if visit.authored_at - pair[0].authored_at <= follow_up_period:
                pair[1:] = [visit]
        elif visit.authored_at <= end:
            selected[instrument_id] = [visit]
    return selected.values()


def _count_findings(
    tx: Transaction, get_calibration: _GetCalibration, pairs: Iterator[list[Visit]]
) -> dict[tuple[str, str], _FindingCounter]:
    """Return the counter of each instrument and score. `pairs` are from `_select_visits`."""
    counters: dict[tuple[str, str], _FindingCounter] = {}
    while batch := list(islice(pairs, PAIRS_PER_BATCH)):
        calibrations = {
            visit.session_id: get_calibration(visit.calibration_id)
            for pair in batch
            for visit in pair
        }
        measurements = {
            session_id: measure_scores(calibrations[session_id], log)
            for session_id, log in iter_response_logs(tx, list(calibrations))
        }
        for pair in batch:
            first_id, last_id = pair[0].session_id, pair[-1].session_id
            for score_id, baseline in measurements[first_id].items():
                key = calibrations[first_id].instrument.id, score_id
                if key not in counters:
                    counters[key] = _FindingCounter(calibrations[first_id])
                counters[key].add_baseline(baseline, is_followed_up=last_id != first_id)
                if last_id != first_id:
                    score, later = (
                        calibrations[last_id].scores[score_id],
                        measurements[last_id][score_id],
                    )
                    counters[key].add_change(score, baseline.score_range, later.score_range)
    return counters


def _build_score_outcomes(counter: _FindingCounter, score_id: str) -> ScoreOutcomes:
    instrument, score = counter.calibration.instrument, counter.calibration.scores[score_id]
    has_cutoff, has_criteria = counter.counts["result"], has_response_criteria(instrument, score)
    measure = counter.build_measure
    return ScoreOutcomes(
        instrument=instrument.id,
        score_id=score_id,
        title=format_score_name(counter.calibration, score_id),
        screened=counter.counts["followed_up"].total(),
        positive=measure("result", "eligible") if has_cutoff else None,
        followed_up=measure("followed_up", True),
        positive_followed_up=measure("positive_followed_up", True) if has_cutoff else None,
        improved=measure("change", "improved") if score.reliable_change else None,
        unchanged=measure("change", "unchanged") if score.reliable_change else None,
        deteriorated=measure("change", "deteriorated") if score.reliable_change else None,
        response=measure("response", "yes") if has_criteria else None,
        remission=measure("remission", "yes") if has_criteria else None,
    )


def _build_alert_outcomes(alerts: Iterable[AlertTimes]) -> AlertOutcomes:
    raised_count, minutes = 0, []
    for alert in alerts:
        raised_count += 1
        if alert.acknowledged_at:
            minutes.append((alert.acknowledged_at - alert.raised_at).total_seconds() / 60)
    return AlertOutcomes(
        raised=raised_count,
        acknowledged=Measure(count=len(minutes), denominator=raised_count, uncertain=0),
        median_minutes=round(median(minutes), 1) if minutes else None,
        max_minutes=round(max(minutes), 1) if minutes else None,
    )
