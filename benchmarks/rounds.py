"""Rounds of load that alternate between two sides, so that the machine's noise affects both."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.harness import Result
from benchmarks.load import LoadStatistics, Respondent
from benchmarks.services import load_respondents

ROUND_COUNT = 5
WARM_UP_SESSIONS = 100

SendAnswers = Callable[[list[Respondent]], LoadStatistics]


class Round(NamedTuple):
    askless: LoadStatistics
    peer: LoadStatistics

    @property
    def ratio(self) -> float:
        return self.askless.answers_per_second / self.peer.answers_per_second


class Comparison(NamedTuple):
    peer_name: str
    rounds: list[Round]  # by ascending ratio

    @property
    def median_round(self) -> Round:
        return self.rounds[len(self.rounds) // 2]

    def build_rate_result(self, name: str, min_ratio: float) -> Result:
        askless, peer = self.median_round
        return Result(
            name,
            askless.answers_per_second,
            "/s",
            peer_name=self.peer_name,
            peer_value=peer.answers_per_second,
            min_ratio=min_ratio,
            higher_is_better=True,
            note=f"the median of {len(self.rounds)} rounds, from {self.rounds[0].ratio:.2f}x to "
            f"{self.rounds[-1].ratio:.2f}x; server CPU {askless.cpu_ms:.2f} and "
            f"{peer.cpu_ms:.2f} ms an answer; p99 {askless.p99_ms:.0f} and {peer.p99_ms:.0f} ms",
        )


def compare_sides(
    askless: SendAnswers, peer: SendAnswers, peer_name: str, sessions_per_round: int
) -> Comparison:
    """Send both sides the same respondents, who are new in each round."""
    for send_answers in (askless, peer):
        send_answers(load_respondents(0, WARM_UP_SESSIONS))
    rounds = []
    for index in range(ROUND_COUNT):
        start = WARM_UP_SESSIONS + index * sessions_per_round
        respondents = load_respondents(start, start + sessions_per_round)
        rounds.append(Round(askless(respondents), peer(respondents)))
    return Comparison(peer_name, sorted(rounds, key=lambda each: each.ratio))
