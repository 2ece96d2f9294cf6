"""The errors that the package raises on purpose."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from os import PathLike


class ReedsError(Exception):
    """The work failed. The message is written for the user, and is shown without a traceback."""


class UsageError(ReedsError):
    """A command or function was asked for something that makes no sense."""


class DataError(ReedsError):
    """A file is missing, damaged or not what it should be."""

    def __init__(self, path: str | PathLike[str], cause: str, *, place: str | None = None) -> None:
        super().__init__(f"{path}, {place}: {cause}" if place else f"{path}: {cause}")
        self.path = path
        self.place = place
        self.cause = cause

    def __reduce__(self) -> tuple[object, ...]:
        """Without this, one that a worker process raises would break its whole pool."""
        return Exception.__new__, (type(self), *self.args), vars(self)


class CodecError(ReedsError):
    """A frame cannot be coded or decoded. The caller knows the file and the place."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """The end of a message about a wrong name: the nearest valid one, or all of them."""
    names = sorted(choices)
    but_for_case = [name for name in names if name.lower() == wrong.lower()]
    if close := but_for_case or get_close_matches(wrong, names, n=1, cutoff=0.75):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(names)}" if names else "there are none"


def listed(names: Sequence[str], most: int = 30) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return (", ".join(names[:most]) or "nothing") + more


def printable(text: str) -> str:
    """Users' text on one line, with no control character."""
    return "".join(each if each.isprintable() else " " for each in text)
