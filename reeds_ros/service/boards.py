"""Reads the leaderboards, each in a fixed number of queries."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from reeds_ros.scoring.axes.ranks import AXES
from reeds_ros.scoring.cost import NUMBERS
from reeds_ros.scoring.tables import preset_order
from reeds_ros.service.document import Document
from reeds_ros.service.refusals import not_found
from reeds_ros.service.scores import NO_PRESET, data_revision
from reeds_ros.service.tables import Account, RunEntry, Standing, Submission
from reeds_ros.tasks import TASKS

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def list_boards(session: Session) -> dict[str, dict[str, int]]:
    """How many algorithms each task has at each preset, the largest first."""
    query = select(Standing.task, Standing.preset, func.count()).join(Submission)
    query = query.where(Submission.is_approved).group_by(Standing.task, Standing.preset)
    boards = defaultdict[str, dict[str, int]](dict)
    for task, preset, count in sorted(session.execute(query), key=lambda row: in_order(row[1])):
        boards[task][preset] = count
    return {task: boards[task] for task in TASKS if task in boards}


def in_order(preset: str | None) -> tuple[float, ...]:
    return preset_order(None if preset == NO_PRESET else preset)


def read_board(session: Session, task: str, preset: str) -> Document:
    """A table for each data revision and league. That of today's runs comes first."""
    if preset not in (presets := list_boards(session).get(task, {})):
        raise not_found("leaderboard")
    runs = [
        (run.revision, run.calibration, run.truth)
        for run in session.scalars(select(RunEntry))
        if task in run.tasks and preset in (NO_PRESET, *run.presets)
    ]
    shared = Standing.data, Standing.run_count, Standing.is_simulated
    own = Submission.id, Submission.name, Account.name, Standing.hardware, Standing.scores
    query: Select[*tuple[Any, ...]] = select(*shared, *own)
    query = query.select_from(Standing).join(Submission).outerjoin(Account)
    query = query.where(Standing.task == task, Standing.preset == preset, Submission.is_approved)
    groups, current = defaultdict[tuple[object, ...], list[Document]](list), data_revision(runs)
    for data, run_count, is_simulated, number, name, owner, hardware, scores in session.execute(
        query
    ):
        entry = {"submission": number, "algorithm": name, "owner": owner, "hardware": hardware}
        groups[data, run_count, is_simulated, scores["league"]].append(entry | scores)
    tables: list[Document] = [
        {
            "data_revision": data,
            "is_current": data == current,
            "runs": run_count,
            "simulated": is_simulated,
            "league": league,
            "entries": sorted(
                entries, key=lambda e: (e["ranks"]["accuracy"] or 0, e["submission"])
            ),
        }
        for (data, run_count, is_simulated, league), entries in groups.items()
    ]
    tables.sort(
        key=lambda t: (not t["is_current"], -t["runs"], -len(t["entries"]), t["data_revision"])
    )
    return {
        "format": 1,
        "task": task,
        "preset": preset,
        "presets": list(presets),
        "main_metric": TASKS[task].main_metric,
        "higher_is_better": TASKS[task].higher_is_better,
        "runs": len(runs),
        "tables": tables,
    }


def board_csv(board: Document) -> str:
    rows = [dict(_cells(table, entry)) for table in board["tables"] for entry in table["entries"]]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    return "\N{BYTE ORDER MARK}" + text.getvalue()  # by which a spreadsheet knows UTF-8


def _cells(table: Document, entry: Document) -> Iterator[tuple[str, object]]:
    def of(part: Document, keys: Sequence[str]) -> Iterator[tuple[str, object]]:
        return ((key, part.get(key)) for key in keys)

    yield from of(entry, ("submission", "algorithm", "owner", "task", "preset", "league", "status"))
    yield from of(table, ("data_revision", "runs", "simulated"))
    yield from ((f"rank_{axis}", entry["ranks"][axis]) for axis in AXES)
    yield from of(entry["accuracy"], ("tied_rank",))
    yield from entry["metrics"].items()
    interval = entry["accuracy"]["interval"] or (None, None)
    yield from zip(("interval_low", "interval_high"), interval, strict=True)
    yield from of(entry, ("partial", "frames_offered", "frames_answered"))
    yield from of(entry["robustness"], ("worst_loss", "phase_loss", "sea_loss", "wind_loss"))
    yield from of(entry["robustness"], ("preset_loss",))
    yield from of(entry["cost"], (*NUMBERS, "real_time"))
    yield from of(entry, ("transport", "hardware"))


def _inert(value: object) -> object:
    """A spreadsheet would run a name as a formula, also after a separator of its own choice."""
    if not isinstance(value, str):
        return value
    pieces = value.split(";")
    return ";".join("'" * p.lstrip('" ').startswith(_FORMULA_STARTS) + p for p in pieces)
