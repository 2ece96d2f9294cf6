"""summary.md."""

import re
from collections.abc import Iterator

from reeds_ros.errors import printable
from reeds_ros.scoring.tables import (
    NOTHING,
    Result,
    Table,
    caveats,
    failures,
    ranking_tables,
    remarks,
)

# An underscore inside a word means nothing in Markdown, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def summary_markdown(result: Result) -> str:
    lines = ["# Evaluation"]
    if any(run["simulated"] for run in result["runs"]):
        lines += ["", "**Simulated data** went into these figures."]
    for title, text in caveats(result):
        lines += ["", f"**{_plain(title)}:** {_plain(text)}"]
    for table in _tables(result):
        if table.rows:
            lines += ["", f"## {table.title}", "", _line(table.header)]
            lines += ["|" + " --- |" * len(table.header), *map(_line, table.rows)]
    return "\n".join(lines) + "\n"


def _tables(result: Result) -> Iterator[Table]:
    yield from ranking_tables(result)
    header = ["Algorithm", "Presets", "What", "Why"]
    yield Table("Failures", header, [list(note[:4]) for note in failures(result)])
    yield Table("Left out of the scores", header, [list(note[:4]) for note in remarks(result)])
    runs = [
        [
            run["id"],
            "simulated" if run["simulated"] else "recorded",
            run["revision"] or NOTHING,
            "; ".join(run["labelled_by"]) or NOTHING,
        ]
        for run in result["runs"]
    ]
    yield Table("Runs", ["Run", "Data", "Revision", "Labels"], runs)
    left_out = [
        [run["id"], preset, why]
        for run in result["runs"]
        for preset, why in run.get("presets_left_out", {}).items()
    ]
    yield Table("Presets left out", ["Run", "Preset", "Why"], left_out)


def _line(cells: list[str]) -> str:
    return "| " + " | ".join(map(_plain, cells)) + " |"


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))
