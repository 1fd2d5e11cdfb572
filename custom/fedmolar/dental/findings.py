"""What was skipped or is worth a look, and how it is told."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple


class Finding(NamedTuple):
    """What is wrong with a `file`, or one `tooth` in it. Like causes have the same `reason`, and differ in `detail`."""

    file: str
    reason: str
    tooth: int | str = ""
    detail: str = ""


def summarise(findings: list[Finding]) -> list[str]:
    """Return one line for each reason among `findings`, with its count and first example."""
    first = {finding.reason: finding for finding in reversed(findings)}
    return [
        f"{count:>6}  {reason} ({'first: ' if count > 1 else ''}{_example(first[reason])})"
        for reason, count in Counter(finding.reason for finding in findings).items()
    ]


def _example(finding: Finding) -> str:
    return ", ".join(filter(None, [finding.file, f"tooth {finding.tooth}" if finding.tooth else "", finding.detail]))
