"""Shows an evaluation's result in the terminal."""

from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from reeds_ros.scoring.tables import ranking_tables

_WIDE_ENOUGH = 1000  # a table is never squeezed: a cut figure is a wrong figure


def print_result(result: dict[str, Any], out: Path) -> None:
    console = Console(width=_WIDE_ENOUGH, highlight=False)
    for title, header, rows in ranking_tables(result):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for name in header:
            table.add_column(Text(name))
        for row in rows:
            table.add_row(*map(Text, row))
        console.print(Text(f"\n{title}", style="bold"), table, sep="\n")
    print()
    for line in _notes(result, out):
        print("".join(each if each.isprintable() else " " for each in line))
    print(f"Report: {out / 'report.html'}")


def exit_code(result: dict[str, Any]) -> int:
    return int(any(row["status"] != "ok" for row in result["results"]))


def _notes(result: dict[str, Any], out: Path) -> list[str]:
    groups: dict[tuple[str, str], dict[str, None]] = {}

    def note(subject: str, preset: str | None, cause: str) -> None:
        groups.setdefault((subject, cause), {})[preset or "no preset"] = None

    for run in result["runs"]:
        for preset, why in run["presets_left_out"].items():
            note(f"Left out of {run['id']}", preset, why)
    for row in result["results"]:
        if row["status"] != "ok":
            cause = f"{row['reason']}; see {out / row['log']}"
            note(f"{row['algorithm']} ({row['status']})", row["preset"], cause)
    lines = [f"{subject}, {', '.join(at)}: {cause}" for (subject, cause), at in groups.items()]
    return lines + [f"{run['id']} is simulated." for run in result["runs"] if run["simulated"]]
