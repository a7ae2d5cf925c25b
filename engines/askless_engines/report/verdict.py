"""The verdict that a report opens with."""

from typing import Literal

from pydantic import Field

from askless_engines.frozen import Frozen

VerdictStatus = Literal["met", "unmet", "unbounded", "unverified"]


class Verdict(Frozen):
    """Whether a screener meets the error bounds that were requested for it."""

    status: VerdictStatus
    """`unmet`: a rate exceeds its bound beyond sampling error, or no session can be decided.
    `unbounded`: no bound was requested. `unverified`: the figures do not show either way."""
    headline: str = Field(examples=["It meets the limits that were set"])
    summary: str = Field(examples=["It misses 0.8% of cases, and the limit is 2%."])
    """The figures that the status rests on, in plain sentences."""
    next_step: str = Field(examples=["Publish it, if your patients are like these respondents."])

    @property
    def blocks_publication(self) -> bool:
        """Whether publishing the screener needs `accept_unmet_bounds`."""
        return self.status == "unmet"
