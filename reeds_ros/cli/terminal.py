"""What the commands share: progress bars, tables, JSON and checked numbers."""

import argparse
import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from reeds_ros.errors import printable

_WIDE_ENOUGH = 1000  # a table is never squeezed: a cut figure is a wrong figure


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


def print_table(title: str, header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(Text(printable(name)))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=_WIDE_ENOUGH, highlight=False)
    console.print(Text(f"\n{printable(title)}", style="bold"), table, sep="\n")


def keep_libraries_off_stdout() -> None:
    """For good: Fast DDS writes its complaints to standard output, until the process ends."""
    sys.stdout.flush()
    sys.stdout = os.fdopen(os.dup(1), "w", 1, sys.stdout.encoding, sys.stdout.errors)
    os.dup2(2, 1)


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
