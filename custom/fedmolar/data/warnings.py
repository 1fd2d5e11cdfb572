"""What the checks of a study's data find that does not stop it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DataWarning:
    """Something about the data that a user should look at, though the results are right.

    Attributes:
        kind: A plural phrase that names no patient or file, such as `blank images`. Reports give this and the count.
        count: How many there are.
        text: The whole message, for the terminal only.
    """

    kind: str
    count: int
    text: str

    def __str__(self) -> str:
        return self.text
