"""What was skipped or is worth a look, and how it is told."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import NamedTuple


class Finding(NamedTuple):
    """Like causes have the same `reason`, so that they can be counted."""

    file: str
    reason: str
    tooth: int | str = ""
    detail: str = ""


def unreadable_annotation(path: Path, error: Exception) -> Finding:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    return Finding(str(path), "unreadable annotation file", detail=cause)


def summarise(findings: list[Finding]) -> list[str]:
    """One line a reason, with its count and first example."""
    first = {finding.reason: finding for finding in reversed(findings)}
    return [
        f"{count:>6}  {reason} ({'first: ' if count > 1 else ''}{_example(first[reason])})"
        for reason, count in Counter(finding.reason for finding in findings).items()
    ]


def _example(finding: Finding) -> str:
    return ", ".join(filter(None, [finding.file, f"tooth {finding.tooth}" if finding.tooth else "", finding.detail]))
