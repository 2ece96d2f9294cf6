"""What each task takes and gives."""

from reeds_ros.tasks.catalogue import TASKS, Task, find_task
from reeds_ros.tasks.instance import Instance, Outcome, Status, Step, StepKind
from reeds_ros.tasks.roles import ROLES, Delivery

__all__ = [
    "ROLES",
    "TASKS",
    "Delivery",
    "Instance",
    "Outcome",
    "Status",
    "Step",
    "StepKind",
    "Task",
    "find_task",
]
