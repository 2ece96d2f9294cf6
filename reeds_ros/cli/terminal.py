"""What the commands share: progress bars, JSON and checked numbers."""

import argparse
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share done. Draws on standard error, if it is a terminal."""
    console = Console(stderr=True)
    bar = Progress(
        console=console, transient=True, disable=not console.is_terminal, refresh_per_second=2
    )
    with bar:
        task = bar.add_task(escape(label), total=1.0)
        yield lambda share: bar.update(task, completed=share)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def non_negative(text: str) -> float:
    """An argparse type."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of zero or more")
    return value


def positive(text: str) -> float:
    """An argparse type."""
    if (value := non_negative(text)) == 0:
        raise argparse.ArgumentTypeError("it must be above zero")
    return value
