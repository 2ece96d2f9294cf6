"""Scores a map of points against the true surface: F-score and chamfer distance."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from reeds_ros.errors import DataError, UsageError
from reeds_ros.geometry.poses import Poses
from reeds_ros.geometry.voxels import Points, VoxelFilter, moved
from reeds_ros.scoring.payloads import cloud_columns
from reeds_ros.scoring.per_frame import row_of
from reeds_ros.scoring.protocol import (
    Answers,
    InvalidOutputError,
    Judgement,
    Moment,
    Output,
    Setting,
    Tally,
    TaskScorer,
    spread,
)
from reeds_ros.scoring.sketches import plan_sketch
from reeds_ros.scoring.viewpoint import Viewpoint
from reeds_ros.tasks.options import Option, Options
from reeds_ros.truth.cloud_files import read_points

MAX_VOXELS = 20_000_000
MAX_COORDINATE_M = 1e9
# Of the map, and of the surface. A share of this many is within 0.001 of that of all.
MOST_POINTS_SCORED = 1_000_000
# A camera's view is tried from this many of its frames.
MOST_VIEWS = 512
SKETCH_POINTS = 600

# Both are the scored sensor's frame at its first input. A cloud in `map` is the whole map.
_ADDING, _REPLACING = "odom", "map"
_NO_POINT = "no point was answered within range"


class _Map:
    """The first point of each voxel."""

    def __init__(self, voxel_m: float) -> None:
        self.voxels, self.parts = VoxelFilter(voxel_m), [np.zeros((0, 3))]

    def add(self, points_m: Points) -> None:
        if len(new_m := self.voxels.new(points_m)):
            self.parts.append(new_m)
        if len(self.voxels) > MAX_VOXELS:
            raise InvalidOutputError(
                f"the map fills over {MAX_VOXELS} voxels; answer fewer points, or score with a "
                "larger surface_distance_m"
            )


class Reconstruction3DScorer(TaskScorer):
    """Its memory follows the size of the scene. Outputs leave no rows: all add to one map."""

    ROW: ClassVar[np.dtype[np.void]] = row_of("unused")
    METRICS: ClassVar[tuple[str, ...]] = (
        *("fscore", "precision", "recall"),
        *("chamfer_m", "chamfer_squared_m2", "accuracy_m", "completeness_m"),
    )
    HEADLINE: ClassVar[Mapping[str, str]] = {
        "fscore": "F-score",
        "precision": "Precision",
        "recall": "Recall",
        "chamfer_m": "Chamfer (m)",
    }
    COUNTS_SILENCE: ClassVar[bool] = True
    OPTIONS: ClassVar[Mapping[str, Option]] = {
        "surface_distance_m": Option(0.5, "how near a point must be to count as right"),
        "map_range_m": Option(
            100.0, "points further from the path count neither way; 0: all count"
        ),
    }
    FILES: ClassVar[str] = "points as text rows, PLY, .npy, Feather or Parquet"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._view = Viewpoint(setting)
        # A voxel's diagonal is shorter than the distance, so thinning the truth loses no recall.
        self._voxel_m = float(setting.options["surface_distance_m"]) / 2
        self._own, self._placed = _Map(self._voxel_m), _Map(self._voxel_m)
        self._unplaced = 0

    @classmethod
    def check(cls, options: Options) -> None:
        if not 1e-6 <= float(options["surface_distance_m"]) <= 1e6:
            raise UsageError("surface_distance_m must be from 1e-6 to 1e6")

    @classmethod
    def league(cls, options: Options) -> str | None:
        return "true poses" if options.get("poses") == "true" else None

    def read(self, output: Output, moment: Moment) -> NDArray[np.void]:
        points_m = cloud_columns(output, "xyz")
        points_m = points_m[np.isfinite(points_m).all(axis=1)]  # as ROS marks a missing point
        if np.abs(points_m).max(initial=0) > MAX_COORDINATE_M:
            raise InvalidOutputError(f"a point is beyond {MAX_COORDINATE_M:g} m")
        frame_id, stamps_ns = output.header.frame_id, np.array([moment.frame_ns])
        if frame_id == _REPLACING:
            self._own, self._placed = _Map(self._voxel_m), _Map(self._voxel_m)
        if frame_id in (_ADDING, _REPLACING):
            self._own.add(points_m)
        else:
            others = f", or in {_ADDING!r} or {_REPLACING!r}"
            sensor_from_own = self._view.sensor_from(frame_id, others)
            if self._view.covers(stamps_ns)[0]:
                self._placed.add(moved(points_m, self._view.poses(stamps_ns)[0] @ sensor_from_own))
            else:
                self._unplaced += 1
        return np.zeros(0, self.ROW)

    def has_truth(self, frames_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
        return self._view.covers(frames_ns) & (self.setting.truth.surface is not None)

    def judge(self, answers: Answers) -> Judgement:
        if (surface := self.setting.truth.surface) is None:
            return Judgement(obstacle="the run has no true surface")
        if not len(frames := np.flatnonzero(self.has_truth(answers.frames_ns))):
            return Judgement(obstacle=self._view.obstacle or "no frame offered has a true pose")
        if frames[0] and len(self._own.voxels):
            return Judgement(obstacle="the first frame has no true pose, so the map has no place")
        poses = self._view.poses(answers.frames_ns[frames])
        anchored_m = moved(np.concatenate(self._own.parts), poses[0])
        map_m = np.concatenate([anchored_m, *self._placed.parts])
        own_m, views = self._counted(map_m, poses)
        true_m, true_views = self._counted(surface.points_m, poses)
        if not len(true_m):
            return Judgement(obstacle="none of the true surface is within range and view")
        sums, count = {}, len(answers.frames_ns)
        limit_m = float(self.setting.options["surface_distance_m"])
        # Either side may find its partner just out of range.
        own_gaps_m = _gaps_m(own_m, surface.points_m)
        sums["own"] = _sums(own_gaps_m, limit_m, frames[views], count)
        sums["true"] = _sums(_gaps_m(true_m, map_m), limit_m, frames[true_views], count)

        def part(chosen: NDArray[np.bool_]) -> Tally:
            tally = {key: values[chosen].sum(axis=0)[None] for key, values in sums.items()}
            return tally if tally["true"][0, 0] or tally["own"][0, 0] else {}

        remarks = {}
        if self._unplaced:
            remarks["clouds_without_truth"] = (
                f"clouds left out, as their stamp has no true pose: {self._unplaced}"
            )
        if max(len(own_m), len(true_m)) == MOST_POINTS_SCORED:
            remarks["sampled_points"] = (
                f"the map or the surface is scored by an even sample of {MOST_POINTS_SCORED} points"
            )
        return Judgement(
            tally=part(np.ones(count, np.bool_)),
            frames_scored=len(frames),
            remarks=remarks,
            options={"poses": "true" if len(self._placed.voxels) else "own"},
            sketch=plan_sketch(
                "The surface, the map and the path, from above",
                truth=_sample(true_m),
                answers=_sample(own_m),
                context=[poses[spread(len(poses), 100), :3, 3]],
            ),
            part=part,
        )

    def _counted(self, points_m: Points, poses: Poses) -> tuple[Points, NDArray[np.int64]]:
        """Those that are scored, and the nearest pose of each."""
        views = self._nearest_views(points_m, poses)
        counted = np.flatnonzero(views >= 0)
        counted = counted[spread(len(counted), MOST_POINTS_SCORED)]
        return points_m[counted], views[counted]

    def _nearest_views(self, points_m: Points, poses: Poses) -> NDArray[np.int64]:
        """For each point, the nearest pose that has it in range and view, or -1."""
        range_m = float(self.setting.options["map_range_m"]) or np.inf
        if self._view.sees_all_round:
            # A boat at rest would give the tree thousands of equal points.
            cells = np.unique(poses[:, :3, 3].round(2), axis=0, return_index=True)[1]
            nearest = KDTree(poses[cells, :3, 3]).query(points_m, distance_upper_bound=range_m)[1]
            return np.asarray(np.append(cells, -1)[nearest])
        order = np.argsort(points_m[:, 0])
        points_m, views = points_m[order], np.full(len(order), -1)
        xs_m, least_m = points_m[:, 0].copy(), np.full(len(order), range_m)
        for view in spread(len(poses), MOST_VIEWS):
            place_m = poses[view, :3, 3]
            span = slice(*np.searchsorted(xs_m, [place_m[0] - range_m, place_m[0] + range_m]))
            ranges_m = np.linalg.norm(points_m[span] - place_m, axis=1)
            closer = np.flatnonzero(ranges_m < least_m[span])
            seen = closer[self._view.sees(points_m[span][closer], poses[view : view + 1])]
            views[order[span][seen]], least_m[span][seen] = view, ranges_m[seen]
        return views

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        (true_m, true_gaps), (own_m, own_gaps) = read_points(truth), read_points(estimate)
        if not len(true_m):
            raise DataError(truth, "it holds no point")
        limit_m = float(options["surface_distance_m"])
        tally = {
            key: _sums(_gaps_m(a, np.unique(b, axis=0)), limit_m, np.zeros(len(a), np.int64), 1)
            for key, a, b in (("own", own_m, true_m), ("true", true_m, own_m))
        }
        gaps = f"points with an empty or NaN value: {true_gaps} true, {own_gaps} answered"
        return Judgement(
            tally=tally,
            frames_scored=1,
            options={"map_range_m": 0.0},
            remarks={"missing_points": gaps} if true_gaps or own_gaps else {},
        )

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        (own, right, own_m, own_m2), (true, found, true_m, true_m2) = (
            tally[key].sum(axis=0).tolist() for key in ("own", "true")
        )
        if not true:
            return dict.fromkeys(cls.METRICS, "none of the true surface is nearest these frames")
        values: dict[str, float | str] = dict.fromkeys(cls.METRICS, _NO_POINT)
        values |= {"fscore": 0.0, "recall": found / true}
        if own:
            values |= {"precision": right / own, "accuracy_m": own_m / own}
        if right and found:
            values["fscore"] = 2 / (own / right + true / found)
        if own and np.isfinite(true_m):
            values["completeness_m"] = true_m / true
            values["chamfer_m"] = (own_m / own + true_m / true) / 2
            values["chamfer_squared_m2"] = own_m2 / own + true_m2 / true
        return values


def _gaps_m(points_m: Points, others_m: Points) -> NDArray[np.float64]:
    """From each point to the nearest of the others; infinite if there is none."""
    # SciPy's default tree takes 70 times as long for points that are far from the surface.
    tree = KDTree(others_m, leafsize=32, balanced_tree=False, compact_nodes=False)
    return np.asarray(tree.query(points_m)[0])


def _sums(
    gaps_m: NDArray[np.float64], limit_m: float, frames: NDArray[np.int64], count: int
) -> NDArray[np.float64]:
    """For each frame: its points, those that are near, their distances and the squares."""
    weights = (None, gaps_m < limit_m, gaps_m, gaps_m**2)
    return np.stack([np.bincount(frames, each, count) for each in weights], axis=1, dtype=float)


def _sample(points_m: Points) -> Points:
    return points_m[spread(len(points_m), SKETCH_POINTS)]


SCORER = Reconstruction3DScorer
