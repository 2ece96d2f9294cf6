"""Automatic labels on ten simulated harbours, and the one-click fit on real sweeps."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import annotation_fit
import numpy as np
from annotation_fit import overlap
from figures import Figure, report
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from reeds_ros.annotation.automatic.annotator import annotate
from reeds_ros.annotation.boxes import Box, boxes_at
from reeds_ros.annotation.classes import read_classes
from reeds_ros.annotation.labels import Track
from reeds_ros.annotation.recording import Recording
from reeds_ros.log import open_run
from reeds_ros.simulation.traffic.writer import write_traffic

SEEDS, SECONDS = 10, 60
# The Alpha Prime's rated range. A ship whose centre is nearer is in range, even if it is hidden.
RANGE_M = 245.0
LABELLED_IOU = 0.5
SEEN_POINTS = 10
# A box further from a ship is not of it, and the ship counts as this far off.
FURTHEST_M = 100.0


@dataclass(frozen=True)
class Scores:
    """Arrays of (seconds, vessels). A vessel with no box has the track 0."""

    track: NDArray[np.int64]
    iou: NDArray[np.float64]
    error_m: NDArray[np.float64]
    deviation_m: NDArray[np.float64]


def score(tracks: list[Track], truth: NDArray[np.void], wanted: NDArray[np.bool_]) -> Scores:
    """Each second, boxes and the wanted vessels are paired one to one, by their distances."""
    found = Scores(
        np.zeros(truth.shape, np.int64),
        np.zeros(truth.shape),
        np.full(truth.shape, FURTHEST_M),
        np.zeros(truth.shape),
    )
    columns = np.flatnonzero(wanted)
    for row, true in enumerate(truth):
        boxes = boxes_at(tracks, true["stamp_ns"][0] // 10**6)
        centres_m = np.reshape([box.centre_m[:2] for box in boxes], (-1, 2))
        apart_m = cdist(true["centre_m"][columns, :2], centres_m).clip(max=FURTHEST_M)
        for vessel, index in zip(*linear_sum_assignment(apart_m), strict=True):
            if apart_m[vessel, index] < FURTHEST_M:
                box, at = boxes[index], (row, columns[vessel])
                found.track[at], found.deviation_m[at] = box.track.id, box.deviation_m
                found.iou[at], found.error_m[at] = _iou(box, truth[at]), apart_m[vessel, index]
    return found


def _iou(box: Box, true: np.void) -> float:
    made = box.centre_m, box.track.size_m, box.angles_rad[2]
    return overlap(made, (true["centre_m"], true["size_m"], true["yaw_rad"]))


def _switches(scores: Scores) -> int:
    kept = (ids[ious > 0] for ids, ious in zip(scores.track.T, scores.iou.T, strict=True))
    return sum(np.count_nonzero(np.diff(ids)) for ids in kept)


def samples(path: Path, seed: int, seconds: int = SECONDS) -> dict[str, object]:
    """By name, a number or an array with an entry for each vessel and second."""
    traffic, classes = write_traffic(path, seconds, seed), read_classes()
    with open_run(path) as run:
        began_s = time.perf_counter()
        tracks = annotate(recording := Recording(run), classes).tracks
        spent_s = time.perf_counter() - began_s
        recording.lidars = []
        alone = annotate(recording, classes).tracks
        labelled = run.truth().boxes_3d
        boat_m = [recording.world_from_body(each)[:3, 3] for each in labelled.stamps_ns // 10**6]
    truth = labelled.boxes.reshape(traffic.hits.shape)
    near = (
        np.linalg.norm((truth["centre_m"] - np.array(boat_m)[:, None])[..., :2], axis=2) < RANGE_M
    )
    ais, seen = traffic.has_ais, traffic.hits >= SEEN_POINTS
    proposals = [track for track in tracks if track.keys[0].basis == "lidar"]
    ships = score([track for track in tracks if track.keys[0].basis != "lidar"], truth, ais)
    unaided, others = score(alone, truth, ais), score(proposals, truth, ~ais)
    names = {track.id: track.class_name for track in tracks}
    real = set(others.track[others.iou > 0.1].tolist())
    covered, far = ships.error_m <= 2 * ships.deviation_m, ais & ~near
    return {
        "iou": ships.iou[near & ais],
        "iou seen": ships.iou[near & ais & seen],
        "iou any": score(tracks, truth, np.ones_like(ais)).iou[near & ais],
        "iou alone": unaided.iou[near & ais],
        "error": ships.error_m[near & ais],
        "error seen": ships.error_m[near & ais & seen],
        "error alone": unaided.error_m[near & ais],
        "kept far": ships.track[far] > 0,
        "covered": covered[near & ais & (ships.track > 0)],
        "covered far": covered[far & (ships.track > 0)],
        "covered proposals": (others.error_m <= 2 * others.deviation_m)[others.iou > 0],
        "class": [
            names[track] == labelled.class_names[kind]
            for track, kind in zip(ships.track[near], truth["class_id"][near], strict=True)
            if track
        ],
        "unheard": unaided.track[near & ais] == 0,
        "hidden": traffic.hits[near & ais] == 0,
        "ships": (near & ais).any(0).sum(),
        "switches": _switches(Scores(ships.track, ships.iou * near, ships.error_m, ships.iou)),
        "proposal iou": others.iou[~ais & seen],
        "proposal switches": _switches(others),
        "proposals": len(proposals),
        "false": len(proposals) - len(real),
        "spent": spent_s,
    }


def figures(rows: list[dict[str, object]]) -> Iterator[Figure]:
    gathered = defaultdict(list)
    for row in rows:
        for name, values in row.items():
            gathered[name].append(np.atleast_1d(values))
    of = {name: np.concatenate(values) for name, values in gathered.items()}

    def percent(name: str, flags: NDArray[np.bool_], at_least: float | None = None) -> Figure:
        return Figure(name, 100 * flags.mean(), "%", at_least)

    yield Figure("AIS ships that came into range", of["ships"].sum(), "")
    yield percent("in range, hidden or not: labelled", of["iou"] >= LABELLED_IOU, 95)
    yield percent("in range: labelled, if a proposal counts too", of["iou any"] >= LABELLED_IOU)
    yield Figure("in range: mean bird's-eye IoU", of["iou"].mean(), "", at_least=0.7)
    yield Figure("in range: mean centre error", of["error"].mean(), "m")
    yield Figure("in range: mean centre error of AIS alone", of["error alone"].mean(), "m")
    ratio = of["error"].mean() / of["error alone"].mean()
    yield Figure("in range: centre error over that of AIS alone", ratio, "", at_most=0.5)
    yield Figure("in range: mean IoU of AIS alone", of["iou alone"].mean(), "")
    yield percent("in range: with no AIS position within 100 m", of["unheard"])
    yield percent("in range: with no lidar point", of["hidden"])
    yield percent("in range: right class", of["class"])
    yield Figure("in range: identity switches", of["switches"].sum(), "")
    yield percent(f"with {SEEN_POINTS} points: labelled", of["iou seen"] >= LABELLED_IOU, 95)
    yield Figure(f"with {SEEN_POINTS} points: mean IoU", of["iou seen"].mean(), "", at_least=0.7)
    yield Figure(f"with {SEEN_POINTS} points: mean centre error", of["error seen"].mean(), "m")
    yield percent("beyond range: AIS ships with a box", of["kept far"])
    yield percent("truth within twice the deviation: in range", of["covered"])
    yield percent("truth within twice the deviation: beyond range", of["covered far"])
    yield percent("truth within twice the deviation: proposals", of["covered proposals"])
    yield percent("boats without AIS: proposed", of["proposal iou"] >= LABELLED_IOU)
    yield Figure("boats without AIS: identity switches", of["proposal switches"].sum(), "")
    yield Figure("proposals", of["proposals"].sum(), "")
    yield Figure("proposals that are no boat without AIS", of["false"].sum(), "")
    yield Figure("speed of annotating", SECONDS / of["spent"].mean(), "x real time")


def measure(seed: int) -> Iterator[Figure]:
    rows = []
    for each in range(seed, seed + SEEDS):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(samples(Path(folder) / "run", each))
    yield from figures(rows)
    yield from annotation_fit.measure(seed)


if __name__ == "__main__":
    report(__doc__, measure)
