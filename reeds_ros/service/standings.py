"""Ranks a task's submissions. Boards only read the result."""

from collections import defaultdict
from copy import deepcopy

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from reeds_ros.scoring.axes.assessment import Assessed
from reeds_ros.scoring.axes.bootstrap import Blocks
from reeds_ros.scoring.axes.ranks import TABLE, add_ranks, time_ranks
from reeds_ros.service.scores import scores_of, unranked
from reeds_ros.service.tables import Standing, Submission


def rank(session: Session, task: str) -> None:
    """Each approved one among those on the same data, and its time among those of its hardware."""
    query = select(Standing, Submission.is_approved).join(Submission).where(Standing.task == task)
    by_data = defaultdict(list)
    for standing, is_approved in session.execute(query.options(undefer(Standing.resampling))):
        if is_approved:
            by_data[standing.data].append(standing)
        else:
            standing.scores = unranked(standing.scores)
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


def _assessed(standing: Standing) -> Assessed:
    row, kept = deepcopy(unranked(standing.scores)), standing.resampling
    row["algorithm"], row["robustness"]["unscored"] = f"{standing.submission_id:010}", {}
    blocks = None
    if "layout" in kept:
        blocks = Blocks(kept["layout"], np.array(kept["shares"]), np.array(kept["pulls"]))
    return Assessed(row, blocks, kept["scale"])
