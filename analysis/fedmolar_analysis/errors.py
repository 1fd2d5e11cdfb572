"""The error for a user's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or settings. The message names the row, file or key, and says what to do."""


def suggest(word: str, valid: Iterable[str]) -> str:
    """Return a sentence with the `valid` spelling nearest to `word`, or with all of them when none is near."""
    choices = sorted(valid)
    nearest = get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(choices)}."
