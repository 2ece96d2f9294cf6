"""Which tasks a run has the truth for."""

from collections.abc import Sequence

from reeds_ros.tasks import PROMPT, TASKS
from reeds_ros.tasks.prompts import Questions
from reeds_ros.truth import MapKind

MAP_KINDS = {
    "stereo_disparity": MapKind.DISPARITY,
    "optical_flow": MapKind.FLOW,
    "scene_flow": MapKind.SCENE_FLOW,
    "semantic_segmentation": MapKind.CLASSES,
    "instance_segmentation": MapKind.INSTANCES,
    "monocular_depth": MapKind.DEPTH,
    "video_depth": MapKind.DEPTH,
}


def scorable_tasks(questions: Questions, cameras: Sequence[str]) -> list[str]:
    """`cameras` are the topics that play a role, with that of the role camera first."""
    truth = questions.truth
    kinds = {each.kind for each in truth.maps}
    has_truth = {
        **{task: kind in kinds for task, kind in MAP_KINDS.items()},
        **dict.fromkeys(("detection_2d", "tracking_2d"), bool(truth.boxes_2d.keys() & cameras)),
        **dict.fromkeys(("detection_3d", "tracking_3d"), truth.boxes_3d is not None),
        "odometry": truth.poses is not None,
        "reconstruction_3d": truth.surface is not None,
        "restoration": bool(cameras),
        "forecasting": bool(questions.of("forecasting", "")),
    }
    for task in TASKS.values():
        if task.needs == PROMPT and task.name not in has_truth:
            has_truth[task.name] = bool(cameras and questions.of(task.name, cameras[0]))
    return [name for name in TASKS if has_truth[name]]
