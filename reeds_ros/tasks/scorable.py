"""Which tasks a run has the truth for."""

from collections.abc import Sequence

from reeds_ros.tasks import PROMPT, TASKS
from reeds_ros.tasks.prompts import Questions
from reeds_ros.truth import MapKind, MapTruth, Truth
from reeds_ros.truth.records import NO_TRACK

# Of a task's kinds, it is scored by the first that the run has.
_MAP_KINDS = {
    **dict.fromkeys(("monocular_depth", "video_depth", "sparse_depth"), (MapKind.DEPTH,)),
    "stereo_disparity": (MapKind.DISPARITY,),
    "optical_flow": (MapKind.FLOW,),
    "scene_flow": (MapKind.SCENE_FLOW,),
    "semantic_segmentation": (MapKind.CLASSES,),
    "instance_segmentation": (MapKind.INSTANCES,),
    "keypoint_matching": (MapKind.FLOW, MapKind.DEPTH),
}


def true_maps(truth: Truth, task: str, topic: str) -> MapTruth | None:
    """Those that the task is scored by, or that its questions follow from."""
    return next(filter(None, (truth.map(kind, topic) for kind in _MAP_KINDS.get(task, ()))), None)


def scorable_tasks(questions: Questions, cameras: Sequence[str]) -> list[str]:
    """`cameras` are the topics that play a role, with that of the role camera first."""
    truth = questions.truth
    kinds = {each.kind for each in truth.maps}
    flat, solid = (
        [truth.boxes_2d[topic] for topic in cameras if topic in truth.boxes_2d],
        truth.boxes_3d,
    )
    has_truth = {
        **{task: not kinds.isdisjoint(own) for task, own in _MAP_KINDS.items()},
        "detection_2d": bool(flat),
        "tracking_2d": any(each.track_ids is not None for each in flat),
        "detection_3d": solid is not None,
        "tracking_3d": solid is not None and bool((solid.boxes["track_id"] != NO_TRACK).any()),
        "odometry": truth.poses is not None,
        "reconstruction_3d": truth.surface is not None,
        "restoration": bool(cameras),
        "forecasting": bool(questions.of("forecasting", "")),
    }
    for task in TASKS.values():
        if task.needs == PROMPT and task.name != "forecasting":
            has_truth[task.name] = bool(cameras and questions.of(task.name, cameras[0]))
    return [name for name in TASKS if has_truth[name]]
