"""Pools a submission over its runs, and ranks a task's submissions. Boards only read the result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from reeds_ros.scoring.axes.assessment import Assessed
from reeds_ros.scoring.axes.bootstrap import Blocks
from reeds_ros.scoring.axes.ranks import AXES, TABLE, add_ranks, time_ranks
from reeds_ros.scoring.summary import pooled_instances
from reeds_ros.scoring.work_files import Row, ScoredRun
from reeds_ros.service.scores import NO_PRESET, data_revision, scores_of
from reeds_ros.service.tables import Document, Standing, Submission


def pooled(parts: Sequence[tuple[Path, str]]) -> Iterator[Document]:
    """The columns of a submission's standings, from each evaluation's tallies and hardware."""
    runs, hardware = dict[str, ScoredRun](), defaultdict[str, set[str]](set)
    for folder, own_hardware in parts:
        own = ScoredRun.load(folder)
        whole = runs.setdefault(own.entry["id"], own)
        # Some of a run's presets may be rescored before the others.
        if whole is not own and _versions(whole) == _versions(own):
            whole.instances.extend(own.instances)
        hardware[own.entry["id"]].add(own_hardware)
    for row, blocks, scale in pooled_instances([runs[name] for name in sorted(runs)]):
        used = [runs[name] for name in row["runs"]]
        machines = {each for name in row["runs"] for each in hardware[name]}
        resampling: Document = {"scale": scale}
        if blocks:
            resampling |= {"shares": blocks.shares.tolist(), "pulls": blocks.pulls.tolist()}
            resampling["layout"] = data_revision(blocks.layout)  # type: ignore[arg-type]
        yield {
            "preset": row["preset"] or NO_PRESET,
            "data": data_revision(map(_versions, used)),
            "run_count": len(used),
            "is_simulated": any(each.entry["simulated"] for each in used),
            "hardware": machines.pop() if len(machines) == 1 else None,
            "scores": _unranked(scores_of(row)),
            "resampling": resampling,
        }


def rank(session: Session, task: str) -> None:
    """Each approved one among those on the same data, and its time among those of its hardware."""
    query = select(Standing, Submission.is_approved).join(Submission).where(Standing.task == task)
    by_data = defaultdict(list)
    for standing, is_approved in session.execute(query.options(undefer(Standing.resampling))):
        if is_approved:
            by_data[standing.data].append(standing)
        else:
            standing.scores = _unranked(standing.scores)
    for standings in by_data.values():
        instances = list(map(_assessed, standings))
        add_ranks(instances)
        by_hardware = defaultdict(list)
        for standing, (row, *_) in zip(standings, instances, strict=True):
            by_hardware[standing.hardware, *(row[key] for key in TABLE)].append(row)
        for (hardware, *_), rows in by_hardware.items():
            for row, place in zip(rows, time_ranks(rows), strict=True):
                row["ranks"]["cost"] = place if hardware else None
        for standing, (row, *_) in zip(standings, instances, strict=True):
            standing.scores = scores_of(row) | {"ranks": row["ranks"]}


def _versions(run: ScoredRun) -> list[str | None]:
    return [run.entry[key] for key in ("revision", "calibration", "truth")]


def _unranked(scores: Row) -> Row:
    accuracy = {**scores["accuracy"], "tied_rank": None}
    return {**scores, "accuracy": accuracy, "ranks": dict.fromkeys(AXES)}


def _assessed(standing: Standing) -> Assessed:
    row, kept = deepcopy(_unranked(standing.scores)), standing.resampling
    row["algorithm"], row["robustness"]["unscored"] = f"{standing.submission_id:010}", {}
    blocks = None
    if "layout" in kept:
        blocks = Blocks(kept["layout"], np.array(kept["shares"]), np.array(kept["pulls"]))
    return Assessed(row, blocks, kept["scale"])
