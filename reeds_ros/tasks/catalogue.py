"""What each task takes and gives. Its scorer is the module of the same name in `scoring`."""

from dataclasses import dataclass

from reeds_ros.errors import UsageError, suggest


@dataclass(frozen=True)
class Task:
    """Truth is made from sensors too, so a task allows only roles that cannot give it away.

    If `revisable`, a later answer for a frame replaces an earlier one; otherwise only what the
    frame's own step publishes, or the first answer to follow it, counts.
    """

    name: str
    roles: tuple[str, ...]
    output_types: tuple[str, ...]
    main_metric: str
    higher_is_better: bool
    revisable: bool

    def check_role(self, role: str) -> None:
        if role not in self.roles:
            raise UsageError(
                f"the task {self.name} does not allow the role {role!r}; "
                f"it allows {', '.join(self.roles)}"
            )


TASKS = {
    task.name: task
    for task in (
        Task(
            "odometry",
            roles=("camera", "left", "right", "lidar", "radar", "imu"),
            output_types=("geometry_msgs/msg/PoseStamped", "nav_msgs/msg/Odometry"),
            main_metric="ate_rmse_m",
            higher_is_better=False,
            revisable=True,
        ),
        Task(
            "detection_2d",
            roles=("camera", "left", "right", "lidar", "radar", "imu"),
            output_types=("vision_msgs/msg/Detection2DArray",),
            main_metric="ap",
            higher_is_better=True,
            revisable=False,
        ),
    )
}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise UsageError(f"there is no task {name!r}; {suggest(name, TASKS)}")
    return TASKS[name]
