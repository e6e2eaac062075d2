"""What an audit concludes, whatever the task."""

from itertools import accumulate

from pydantic import BaseModel

from labelmend.dataset import Finding

LIKELY = 0.5
"""Above this probability a suspicion is reported as a finding."""


class Quality(BaseModel):
    """How well held-out predictions agree with the given labels of one class."""

    name: str
    labels: int
    images: int
    judged: bool
    figures: dict[str, float | None]


class Assessment(BaseModel):
    """One image's place in the ranking."""

    image: str
    score: float
    reason: str
    expected_errors: float
    findings: list[Finding]
    """Every suspicion worth showing, worst first, including those below LIKELY."""


class Verdict(BaseModel):
    """The merged result of all folds."""

    ranking: list[Assessment]
    classes: list[Quality]
    quality: dict[str, float | None]
    too_weak: str = ""
    """Why the model cannot be trusted to judge; empty when it can."""

    def likely_errors(self) -> list[Finding]:
        """What is more likely wrong than right, worst first."""
        likely = [f for entry in self.ranking for f in entry.findings if f.score > LIKELY]
        return sorted(likely, key=lambda finding: -finding.score)

    def errors_below(self) -> list[float]:
        """The errors expected to remain after reviewing the first 0, 1, 2, ... images."""
        expected = (entry.expected_errors for entry in reversed(self.ranking))
        return list(accumulate(expected, initial=0.0))[::-1]
