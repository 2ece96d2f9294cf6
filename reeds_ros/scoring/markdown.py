"""summary.md."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from reeds_ros.errors import printable
from reeds_ros.scoring.axis_tables import axis_tables, disagreement_table
from reeds_ros.scoring.tables import (
    NOTHING,
    TIES,
    Result,
    Table,
    caveats,
    failures,
    ranking_tables,
    remarks,
    standings,
)

# An underscore inside a word means nothing in Markdown, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def summary_markdown(result: Result) -> str:
    lines = ["# Evaluation"]
    if any(run["simulated"] for run in result["runs"]):
        lines += ["", "**Simulated data** went into these figures."]
    for title, text in caveats(result):
        lines += ["", f"**{_plain(title)}:** {_plain(text)}"]
    if any(row["accuracy"]["tied_rank"] for row in result["summary"]):
        lines += ["", TIES]
    for table, presets in zip_longest(ranking_tables(result), standings(result).values()):
        lines += _lines("##", table)
        rows = [row for group in (presets or {}).values() for row in group]
        for each in axis_tables(rows).values():
            lines += _lines("###", each)
    for table in _tables(result):
        lines += _lines("##", table)
    return "\n".join(lines) + "\n"


def _lines(level: str, table: Table) -> list[str]:
    head = [
        "",
        f"{level} {table.title}",
        "",
        _line(table.header),
        "|" + " --- |" * len(table.header),
    ]
    return [*head, *map(_line, table.rows)] if table.rows else []


def _tables(result: Result) -> Iterator[Table]:
    yield disagreement_table(result["disagreements"])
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
