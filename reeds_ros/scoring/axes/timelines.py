"""Cuts a run into stretches of time, and measures each. No instance has a say in either."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.log import Run
from reeds_ros.scoring.axes.surroundings import Surroundings
from reeds_ros.scoring.protocol import spread
from reeds_ros.tasks import PROMPT, Task
from reeds_ros.truth import Question, Truth

MOST_STRETCHES = 20
LEAST_STRETCH_NS = 500_000_000

# Several prompts about one frame are one moment.
_SAME_MOMENT_NS = 100_000
_MOTION_POSES = 64


@dataclass(frozen=True)
class Timeline:
    """`edges_ns` lie between the stretches. `measures` have a value for each, NaN if unknown.

    If the data itself `has_difficulty`, only the sea and the wind are measured.
    """

    edges_ns: list[int]
    measures: dict[str, list[float]]
    has_difficulty: bool

    def __len__(self) -> int:
        return len(self.edges_ns) + 1


class Timelines:
    """Tasks that go by the same truth share a timeline. `facts` may name the part replayed."""

    def __init__(self, run: Run, truth: Truth, facts: Mapping[str, Any]) -> None:
        self.surroundings = Surroundings(run)
        self.by_name: dict[str, Timeline] = {}
        self._run, self._truth = run, truth
        self._start_ns = run.start_ns + round((facts.get("start_s") or 0) * 1e9)
        self._end_ns = run.end_ns
        if facts.get("end_s") is not None:
            self._end_ns = min(run.end_ns, run.start_ns + round(facts["end_s"] * 1e9) - 1)

    def name_for(self, task: Task, questions: Sequence[Question]) -> str:
        truth = self._truth
        if task.needs == PROMPT:
            name, stamps = task.name, [np.array([each.stamp_ns for each in questions], np.int64)]
        elif task.revisable:
            name, stamps = "poses", [truth.poses.trajectory.stamps_ns] if truth.poses else []
        elif task.dense:
            name, stamps = "maps", [each.stamps_ns for each in truth.maps]
        else:
            kinds = (*truth.boxes_2d.values(), truth.boxes_3d)
            name, stamps = "boxes", [each.stamps_ns for each in kinds if each]
        if name not in self.by_name:
            self.by_name[name] = self._cut(self._moments_ns(stamps), questions)
        return name

    def _moments_ns(self, stamps: Iterable[NDArray[np.int64]]) -> NDArray[np.int64]:
        """Those that have truth; for a task that needs none, moments all through the run."""
        lead_ns = self.surroundings.header_lead_ns
        start_ns, end_ns = self._start_ns + lead_ns, self._end_ns + lead_ns
        all_ns = np.unique(np.concatenate([np.zeros(0, np.int64), *stamps]))
        moments_ns = all_ns[np.diff(all_ns, prepend=-_SAME_MOMENT_NS) >= _SAME_MOMENT_NS]
        is_played = (
            moments_ns.clip(start_ns - _SAME_MOMENT_NS, end_ns + _SAME_MOMENT_NS) == moments_ns
        )
        if is_played.any():
            return np.compress(is_played, moments_ns)
        if camera := self.surroundings.camera:
            start_ns = max(start_ns, camera.start_ns + lead_ns)
            end_ns = min(end_ns, camera.end_ns + lead_ns)
        return start_ns + np.linspace(0, max(end_ns - start_ns, 0), 1000).astype(np.int64)

    def _cut(self, moments_ns: NDArray[np.int64], questions: Sequence[Question]) -> Timeline:
        moments = len(moments_ns)
        length_ns = int(np.ptp(moments_ns)) * moments // max(moments - 1, 1)
        count = max(1, min(MOST_STRETCHES, moments, round(length_ns / LEAST_STRETCH_NS)))
        groups = np.array_split(moments_ns, count)
        edges_ns = [(int(groups[n - 1][-1]) + int(groups[n][0])) // 2 for n in range(1, count)]
        middles_ns = [int(group[len(group) // 2]) for group in groups]
        around = self.surroundings
        measures = {
            "rocking_deg_s": [around.rocking_deg_s(at_ns) for at_ns in middles_ns],
            "wind_m_s": [around.wind_m_s(at_ns) for at_ns in middles_ns],
        }
        if not (has_difficulty := any(span.difficulty for span in self._truth.spans)):
            bounds_ns = [int(moments_ns[0]), *edges_ns, int(moments_ns[-1]) + 10**6]
            for number, middle_ns in enumerate(middles_ns):
                span_ns = bounds_ns[number], bounds_ns[number + 1]
                found = _objects(self._truth, questions, span_ns) | _motion(self._truth, span_ns)
                found["brightness"], found["contrast"] = around.light(middle_ns)
                for key, value in found.items():
                    measures.setdefault(key, [math.nan] * count)[number] = value
        return Timeline(edges_ns, measures, has_difficulty)


def _within(stamps_ns: NDArray[np.int64], span_ns: tuple[int, int]) -> slice:
    return slice(*np.searchsorted(stamps_ns, span_ns))


def _objects(
    truth: Truth, questions: Sequence[Question], span_ns: tuple[int, int]
) -> dict[str, float]:
    """How many a labelled frame holds, and the median side of their boxes in pictures."""
    asked = [q.boxes_px for q in questions if q.boxes_px and span_ns[0] <= q.stamp_ns < span_ns[1]]
    frames, sizes_px = len(asked), [np.array(boxes)[:, 2:] for boxes in asked]
    for each in () if asked else truth.boxes_2d.values():
        boxes = each.boxes[_within(each.boxes["stamp_ns"], span_ns)]
        frames += len(each.stamps_ns[_within(each.stamps_ns, span_ns)])
        sizes_px.append(boxes["xywh_px"][~boxes["crowd"], 2:])
    if frames:
        sides_px = np.sqrt(np.concatenate(sizes_px).prod(axis=1).clip(min=0))
        size_px = float(np.median(sides_px)) if len(sides_px) else math.nan
        return {"objects": len(sides_px) / frames, "object_size_px": size_px}
    if (solid := truth.boxes_3d) and (
        frames := len(solid.stamps_ns[_within(solid.stamps_ns, span_ns)])
    ):
        ignored = solid.boxes["ignored"][_within(solid.boxes["stamp_ns"], span_ns)]
        return {"objects": np.count_nonzero(~ignored) / frames}
    return {}


def _motion(truth: Truth, span_ns: tuple[int, int]) -> dict[str, float]:
    """Of the rig itself."""
    if truth.poses is None:
        return {}
    path = truth.poses.trajectory
    stamps_ns, poses = (
        each[_within(path.stamps_ns, span_ns)] for each in (path.stamps_ns, path.world_from_body)
    )
    if len(poses) < 2 or not (time_s := int(np.ptp(stamps_ns)) / 1e9):
        return {}
    poses = poses[spread(len(poses), _MOTION_POSES)]
    steps_m = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)
    # The distance between two rotation matrices is 2 sqrt(2) sin(angle / 2).
    chords = np.linalg.norm(np.diff(poses[:, :3, :3], axis=0), axis=(1, 2))
    turns_rad = 2 * np.arcsin((chords / math.sqrt(8)).clip(max=1))
    return {
        "speed_m_s": float(steps_m.sum()) / time_s,
        "turn_deg_s": math.degrees(turns_rad.sum()) / time_s,
    }
