"""The questions about a camera's frames that follow from a run's boxes, maps and poses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry import Camera
from reeds_ros.geometry.interpolation import covers, poses_at
from reeds_ros.geometry.lenses import lens_fault, to_pixels, to_rays
from reeds_ros.geometry.poses import Poses
from reeds_ros.tasks.asked_frames import AskedFrames, Indexes
from reeds_ros.tasks.box_questions import box_questions
from reeds_ros.truth import MapKind, MapTruth, Question, Truth, sparse_maps

GRID = (16, 12)
MOST_FRAMES = 3600
# Each question loads its maps before the replay starts: 56 of them at 7 megapixels.
MAP_BUDGET_PX = 400_000_000
MOST_MAPS = 600
# A point whose depth in the second frame is further off than this share is hidden, or has moved.
_SAME_DEPTH = 0.02

Transform = Callable[[str, str], NDArray[np.float64] | None]


def derive_questions(
    task: str,
    truth: Truth,
    topic: str,
    camera: Camera | None,
    frames_ns: Callable[[], NDArray[np.int64]],
    transform: Transform,
    offset_ns: int = 0,
) -> list[Question]:
    """None, if the truth lacks what the task needs. `offset_ns` is the camera's time offset."""
    asker = _Asker(task, truth, topic, camera, frames_ns, transform, offset_ns)
    ask = {
        "sparse_depth": asker.depths,
        "relative_pose": asker.poses,
        "keypoint_matching": asker.matches,
    }
    return list(ask.get(task, asker.boxes)())


@dataclass(frozen=True)
class _Asker:
    task: str
    truth: Truth
    topic: str
    camera: Camera | None
    frames_ns: Callable[[], NDArray[np.int64]]
    transform: Transform
    offset_ns: int

    @cached_property
    def _frames(self) -> AskedFrames:
        return AskedFrames(self.frames_ns())

    def boxes(self) -> Iterator[Question]:
        if (truth := self.truth.boxes_2d.get(self.topic)) is None:
            return
        frames, boxes_ns = self._frames.find(truth.stamps_ns), truth.boxes["stamp_ns"].copy()
        for row in self._frames.choose(frames[:, None], MOST_FRAMES):
            own = slice(*np.searchsorted(boxes_ns, np.array([0, 1]) + truth.stamps_ns[row]))
            blank = self._blank(frames[[row]], truth.labelled_by)
            yield from box_questions(blank, truth, truth.boxes[own])

    def depths(self) -> Iterator[Question]:
        if (maps := self._maps(MapKind.DEPTH)) is None:
            return
        frames = self._frames.find(maps.stamps_ns)
        for row in self._frames.choose(frames[:, None], _affordable(maps)):
            pixels_px, depths_m = _on_grid(maps.load(int(row)))
            if (known := (depths_m > 0) & np.isfinite(depths_m)).any():
                yield replace(
                    self._blank(frames[[row]], maps.labelled_by),
                    pixels_px=_tuples(pixels_px[known]),
                    depths_m=tuple(depths_m[known].tolist()),
                )

    def poses(self) -> Iterator[Question]:
        if self._body_from_camera is None:
            return
        pairs = self._pairs(np.arange(len(self._frames.stamps_ns)), MOST_FRAMES)
        for pair, motion in zip(pairs, self._first_from_second(pairs), strict=True):
            blank = self._blank(pair, "the run's true poses")
            yield replace(blank, first_from_second=_tuples(motion[:3]))

    def matches(self) -> Iterator[Question]:
        """Flow goes first, since it also holds for what moves."""
        if flows := self._maps(MapKind.FLOW):
            yield from self._matches_by_flow(flows)
        elif (depths := self._maps(MapKind.DEPTH)) and self._body_from_camera is not None:
            yield from self._matches_by_depth(depths)

    def _matches_by_flow(self, maps: MapTruth) -> Iterator[Question]:
        assert maps.from_ns is not None
        # Of the flows that end at one frame, the longest.
        order = np.lexsort((maps.from_ns, maps.stamps_ns))
        rows = order[np.unique(maps.stamps_ns[order], return_index=True)[1]]
        pairs = np.column_stack(
            [self._frames.find(ns[rows]) for ns in (maps.from_ns, maps.stamps_ns)]
        )
        for row in self._frames.choose(pairs, _affordable(maps)):
            flow_px = maps.load(int(rows[row]))
            firsts_px, moves_px = _on_grid(flow_px)
            seconds_px = firsts_px + moves_px
            seen = _is_inside(seconds_px, flow_px)
            yield from self._matched(pairs[row], maps, firsts_px[seen], seconds_px[seen])

    def _matches_by_depth(self, maps: MapTruth) -> Iterator[Question]:
        if (camera := self.camera) is None or lens_fault(camera):
            return
        frames = self._frames.find(maps.stamps_ns)
        rows = {frame: row for row, frame in enumerate(frames.tolist())}
        pairs = self._pairs(frames[frames >= 0], _affordable(maps) // 2)
        for pair, motion in zip(pairs, self._first_from_second(pairs), strict=True):
            firsts_px, depths_m = _on_grid(maps.load(rows[pair[0]]))
            known = (depths_m > 0) & np.isfinite(depths_m)
            points_m = to_rays(camera, firsts_px[known]) * depths_m[known, None]
            points_m = (points_m - motion[:3, 3]) @ motion[:3, :3]
            seconds_px, later_m = to_pixels(camera, points_m), maps.load(rows[pair[1]])
            seen = _is_inside(seconds_px, later_m)
            columns, lines = seconds_px[seen].round().astype(np.int64).T
            seen[seen] = np.abs(later_m[lines, columns] / points_m[seen, 2] - 1) < _SAME_DEPTH
            yield from self._matched(pair, maps, firsts_px[known][seen], seconds_px[seen])

    def _matched(
        self,
        pair: Indexes,
        maps: MapTruth,
        firsts_px: NDArray[np.float64],
        seconds_px: NDArray[np.float64],
    ) -> Iterator[Question]:
        if len(firsts_px):
            yield replace(
                self._blank(pair, maps.labelled_by),
                pixels_px=_tuples(firsts_px),
                matches_px=_tuples(np.hstack([firsts_px, seconds_px])),
            )

    def _maps(self, kind: MapKind) -> MapTruth | None:
        maps = self.truth.map(kind, self.topic)
        return maps if maps and len(maps.stamps_ns) else None

    @cached_property
    def _body_from_camera(self) -> NDArray[np.float64] | None:
        if self.truth.poses is None or self.camera is None:
            return None
        return self.transform(self.truth.poses.frame_id, self.camera.frame_id)

    def _pairs(self, frames: Indexes, most: int) -> Indexes:
        """Of those of the frames that have a true pose."""
        assert self.truth.poses is not None
        posed = covers(self.truth.poses.trajectory, self._frames.stamps_ns[frames] + self.offset_ns)
        pairs = self._frames.pairs(frames[posed])
        return pairs[self._frames.choose(pairs, most)]

    def _first_from_second(self, pairs: Indexes) -> Poses:
        assert self.truth.poses is not None
        assert self._body_from_camera is not None
        path, stamps_ns = (
            self.truth.poses.trajectory,
            self._frames.stamps_ns[pairs] + self.offset_ns,
        )
        firsts, seconds = (poses_at(path, at_ns) @ self._body_from_camera for at_ns in stamps_ns.T)
        return np.asarray(np.linalg.solve(firsts, seconds), np.float64)

    def _blank(self, frames: Indexes, labelled_by: str) -> Question:
        frames_ns = tuple(self._frames.stamps_ns[frames].tolist())
        name = "_".join(map(str, frames.tolist()))
        return Question(
            name, self.task, frames_ns[-1], self.topic, frames_ns, labelled_by=labelled_by
        )


def _affordable(maps: MapTruth) -> int:
    height, width = maps.load(0).shape[:2]
    return max(2, min(MOST_MAPS, MAP_BUDGET_PX // max(height * width, 1)))


def _on_grid(values: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The pixels at the middles of the grid's cells, and the map's values there.

    In a sparse map, each cell takes its known pixel that is nearest the middle.
    """
    sides = zip(GRID, values.shape[1::-1], strict=True)
    axes = (np.unique((2 * np.arange(cells) + 1) * side // (2 * cells)) for cells, side in sides)
    columns, lines = (each.ravel() for each in np.meshgrid(*axes))
    if sparse_maps.is_sparse(is_known := sparse_maps.known(values)):
        lines, columns = np.nonzero(is_known)
        places = np.column_stack([columns + 0.5, lines + 0.5]) * GRID / values.shape[1::-1]
        order = np.argsort(np.hypot(*(places % 1 - 0.5).T), kind="stable")
        cells = places[order].astype(np.int64) @ (1, GRID[0])
        chosen = order[np.unique(cells, return_index=True)[1]]
        columns, lines = columns[chosen], lines[chosen]
    pixels_px = np.column_stack([columns, lines]).astype(np.float64)
    return pixels_px, values[lines, columns].astype(np.float64)


def _is_inside(pixels_px: NDArray[np.float64], picture: NDArray[Any]) -> NDArray[np.bool_]:
    last_px = np.array(picture.shape[1::-1]) - 1
    return np.asarray(((pixels_px >= 0) & (pixels_px <= last_px)).all(axis=1))


def _tuples(rows: NDArray[np.float64]) -> tuple[Any, ...]:
    return tuple(map(tuple, rows.tolist()))
