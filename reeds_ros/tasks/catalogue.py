"""What each task takes and gives. Its scorer is the module of its name in `scoring.scorers`."""

from dataclasses import dataclass

from reeds_ros.errors import UsageError, suggest

PROMPT = "prompt"

_CAMERAS = ("camera", "left", "right")
_PICTURES = (*_CAMERAS, "imu")
_SENSORS = (*_CAMERAS, "lidar", "radar", "imu")

_POSE = ("geometry_msgs/msg/PoseStamped", "nav_msgs/msg/Odometry")
_BOXES_2D = ("vision_msgs/msg/Detection2DArray",)
_BOXES_3D = ("vision_msgs/msg/Detection3DArray",)
_IMAGE = ("sensor_msgs/msg/Image",)
_CLOUD = ("sensor_msgs/msg/PointCloud2",)


@dataclass(frozen=True)
class Task:
    """Truth is made from sensors too, so a task allows only roles that cannot give it away.

    Attributes:
        answer: What an output holds, in a line.
        needs: A role that every algorithm must take. Its inputs are the frames offered.
        revisable: A later answer for a frame replaces an earlier one. Otherwise only what the
            frame's own step publishes, or the first answer to follow it, counts.
        takes_path: A nav_msgs/Path from the run's end counts as an output for each of its poses.
        causal: What comes later gives the answer away, so only the frame's own step can answer.
        dense: Outputs are as large as inputs, so only those of whole seconds are stored.
        rectifies: The roles left and right are lent rectified. Other truth is in raw pixels.
    """

    name: str
    roles: tuple[str, ...]
    output_types: tuple[str, ...]
    answer: str
    main_metric: str
    higher_is_better: bool = False
    needs: str | None = None
    revisable: bool = False
    takes_path: bool = False
    causal: bool = False
    dense: bool = False
    rectifies: bool = False

    def check_role(self, role: str) -> None:
        if role not in self.roles:
            raise UsageError(
                f"the task {self.name} does not allow the role {role!r}; "
                f"it allows {', '.join(self.roles)}"
            )


_TASKS = (
    Task(
        "odometry",
        _SENSORS,
        _POSE,
        "the sensor's pose; at the run's end, a nav_msgs/Path may revise them all",
        "ate_rmse_m",
        revisable=True,
        takes_path=True,
        rectifies=True,
    ),
    Task(
        "reconstruction_3d",
        _SENSORS,
        _CLOUD,
        "more points of the map, in the frame `odom`; or the whole map, in `map`",
        "fscore",
        higher_is_better=True,
        revisable=True,
        rectifies=True,
    ),
    Task(
        "stereo_disparity",
        ("left", "right", "imu"),
        (*_IMAGE, "stereo_msgs/msg/DisparityImage"),
        "the left view's disparity in pixels",
        "d1_percent",
        needs="left",
        dense=True,
        rectifies=True,
    ),
    Task(
        "optical_flow",
        _PICTURES,
        _IMAGE,
        "where each pixel of the previous frame has moved, in pixels",
        "epe_px",
        dense=True,
    ),
    Task(
        "scene_flow",
        _SENSORS,
        _CLOUD,
        "how each point of the previous sweep has moved, in metres",
        "epe_m",
        needs="lidar",
        dense=True,
        rectifies=True,
    ),
    Task("detection_2d", _SENSORS, _BOXES_2D, "boxes in pixels", "ap", higher_is_better=True),
    Task(
        "detection_3d",
        _SENSORS,
        _BOXES_3D,
        "boxes in metres",
        "ap",
        higher_is_better=True,
        rectifies=True,
    ),
    Task(
        "tracking_2d",
        _SENSORS,
        _BOXES_2D,
        "boxes in pixels, each with its track's id",
        "hota",
        higher_is_better=True,
    ),
    Task(
        "tracking_3d",
        _SENSORS,
        _BOXES_3D,
        "boxes in metres, each with its track's id",
        "hota",
        higher_is_better=True,
        rectifies=True,
    ),
    Task(
        "semantic_segmentation",
        _SENSORS,
        _IMAGE,
        "each pixel's class",
        "miou",
        higher_is_better=True,
        dense=True,
    ),
    Task(
        "instance_segmentation",
        _SENSORS,
        _IMAGE,
        "each pixel's object, or 0",
        "miou",
        higher_is_better=True,
        dense=True,
    ),
    Task(
        "forecasting",
        (PROMPT, *_SENSORS),
        ("nav_msgs/msg/Path",),
        "where the vessel of the prompt will be",
        "ade_m",
        needs=PROMPT,
        causal=True,
    ),
    Task(
        "restoration",
        _PICTURES,
        _IMAGE,
        "the frame without its raindrops",
        "psnr_db",
        higher_is_better=True,
        dense=True,
    ),
    Task("monocular_depth", ("camera",), _IMAGE, "each pixel's depth", "absrel", dense=True),
    Task("video_depth", ("camera", "imu"), _IMAGE, "each pixel's depth", "absrel", dense=True),
    Task(
        "sparse_depth",
        (PROMPT, "camera", "imu"),
        _CLOUD,
        "the depth at each pixel of the prompt",
        "rmse_m",
        needs=PROMPT,
    ),
    Task(
        "open_vocabulary_detection",
        (PROMPT,),
        _BOXES_2D,
        "boxes of the classes that the prompt names",
        "f1",
        higher_is_better=True,
        needs=PROMPT,
    ),
    Task(
        "grounding",
        (PROMPT,),
        _BOXES_2D,
        "the box that the prompt's phrase refers to",
        "accuracy",
        higher_is_better=True,
        needs=PROMPT,
    ),
    Task(
        "vqa",
        (PROMPT,),
        _BOXES_2D,
        "the box that answers the prompt's question",
        "accuracy",
        higher_is_better=True,
        needs=PROMPT,
    ),
    Task(
        "relative_pose",
        (PROMPT,),
        _POSE[:1],
        "the second frame's camera, as seen from the first",
        "rotation_error_deg",
        needs=PROMPT,
    ),
    Task(
        "keypoint_matching",
        (PROMPT,),
        _CLOUD,
        "pairs of pixels that show the same point in the prompt's two frames",
        "accuracy",
        higher_is_better=True,
        needs=PROMPT,
    ),
)
TASKS = {task.name: task for task in _TASKS}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise UsageError(f"there is no task {name!r}; {suggest(name, TASKS)}")
    return TASKS[name]
