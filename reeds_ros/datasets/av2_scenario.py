"""An Argoverse 2 forecasting scenario: tracks, and a question for each that is never lost."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError
from reeds_ros.log.messages import serialize, time_message
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import BOX_3D, Box3DTruth, Question, Truth
from reeds_ros.truth.forecast_files import whole_tracks
from reeds_ros.truth.table_files import Table, read_table

STEPS_TOPIC = "/timesteps"
LABELLED_BY = "Argoverse 2's tracker"

_TIME = "builtin_interfaces/msg/Time"
_STEP_NS = 100_000_000
_MOST_STEPS = 100_000
_COLUMNS = {
    "track": ("track_id",),
    "step": ("timestep",),
    "x": ("position_x",),
    "y": ("position_y",),
    **dict.fromkeys(("observed", "object_type", "heading", "start_timestamp"), ()),
}


def import_scenario(path: Path, run: Path) -> None:
    table = read_table(path, _COLUMNS, tuple(_COLUMNS))
    if not len(table):
        raise DataError(path, "it has no rows")
    steps = table.numbers("step")[:, 0]
    table.check((steps >= 0) & (steps < _MOST_STEPS), f"its timestep is not 0 to {_MOST_STEPS}")
    boxes = np.zeros(len(table), BOX_3D)
    boxes["stamp_ns"] = table.stamps_ns("start_timestamp")[0] + steps.astype(np.int64) * _STEP_NS
    names, boxes["class_id"] = table.words("object_type")
    boxes["track_id"] = table.words("track")[1]
    boxes["centre_m"][:, :2] = table.numbers("x", "y")
    boxes["yaw_rad"] = table.numbers("heading")[:, 0]
    frames = np.c_[boxes["stamp_ns"], boxes["track_id"]]
    firsts = np.unique(frames, axis=0, return_index=True)[1]
    table.check(np.isin(np.arange(len(table)), firsts), "its track has this timestep twice")
    stamps_ns = np.unique(boxes["stamp_ns"])
    truth = Truth(
        boxes_3d=Box3DTruth(dict(enumerate(names)), stamps_ns, boxes[firsts], LABELLED_BY),
        questions=list(_questions(table, boxes, names)),
    )
    with create_run(run, rig_name="av2") as writer:
        # A run needs a stream to have a span, and a scenario has no sensor.
        bag = writer.topic_bag(STEPS_TOPIC)
        for stamp_ns in stamps_ns.tolist():
            bag.write(STEPS_TOPIC, _TIME, stamp_ns, serialize(time_message(stamp_ns)))
        writer.add_truth(truth)


def _questions(table: Table, boxes: NDArray[np.void], names: list[str]) -> Iterator[Question]:
    observed = table.numbers("observed")[:, 0] != 0
    for track, rows in whole_tracks(table):
        own = np.sort(boxes[rows], order="stamp_ns")
        if not 0 < (count := int(observed[rows].sum())) < len(own):
            continue
        now_ns = int(own["stamp_ns"][count - 1])
        times_s = tuple(((own["stamp_ns"] - now_ns) / 1e9).tolist())
        path_m = tuple(map(tuple, own["centre_m"].tolist()))
        yield Question(
            str(track),
            "forecasting",
            now_ns,
            labels=(names[own["class_id"][0]],),
            past_s=times_s[:count],
            past_m=path_m[:count],
            ahead_s=times_s[count:],
            future_m=path_m[count:],
            labelled_by=LABELLED_BY,
        )
