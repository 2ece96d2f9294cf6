"""Shows an evaluation's result in the terminal."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reeds_ros.cli.terminal import print_table
from reeds_ros.errors import printable
from reeds_ros.scoring.axis_tables import disagreement_table
from reeds_ros.scoring.tables import (
    NOTHING,
    TIES,
    Note,
    caveats,
    failures,
    presets_left_out,
    ranking_tables,
    remarks,
)


def print_result(result: dict[str, Any], out: Path | None) -> None:
    """`out` is None if no file is kept."""
    for table in ranking_tables(result):
        print_table(*table)
    print()
    for line in _notes(result, out):
        print(printable(line))
    if out:
        print(f"Report: {out / 'report.html'}")


def exit_code(result: dict[str, Any]) -> int:
    return int(any(row["status"] != "ok" for row in result["results"]))


def _about_ranks(result: dict[str, Any]) -> Iterator[str]:
    if any(row["accuracy"]["tied_rank"] for row in result["summary"]):
        yield TIES
    by_task = defaultdict(list)
    for task, preset, text in disagreement_table(result["disagreements"]).rows:
        by_task[task].append((preset, text))
    for task, ((preset, text), *others) in by_task.items():
        where = f" at {preset}" * (preset != NOTHING)
        more = f" (they disagree at {len(others) + 1} presets)" if others else ""
        yield f"The rankings of {task} disagree{where}: {text}{more}."


def _notes(result: dict[str, Any], out: Path | None) -> Iterator[str]:
    yield from _about_ranks(result)
    left_out = defaultdict(list)
    for run in result["runs"]:
        if run["simulated"]:
            yield f"The run {run['id']} is simulated."
        if unpaired := run["frames_unpaired"]:
            yield f"In {run['id']}, {unpaired} frames had no partner of the same tick."
        for why, presets in presets_left_out(run).items():
            left_out[f"as {why}: {', '.join(presets)}"].append(run["id"])
    for text, (first, *others) in left_out.items():
        yield f"Left out of {first}{f' and {len(others)} more' * bool(others)}, {text}"
    for title, text in caveats(result):
        yield f"{title}: {text}"
    for note in remarks(result):
        yield _line(note)
    for note in failures(result):
        yield _line(note) + (f"; see {out / (note.log or 'logs')}" if out else "")


def _line(note: Note) -> str:
    where = f" at {note.presets}" * (note.presets != NOTHING)
    return f"{note.algorithm}{where}: {note.kind}: {note.text}"
