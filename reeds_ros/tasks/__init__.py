"""What each task takes and gives."""

from reeds_ros.tasks.catalogue import PROMPT, TASKS, Task, find_task
from reeds_ros.tasks.instance import Instance, Model, Outcome, Status, Step, StepKind
from reeds_ros.tasks.roles import ROLES, Delivery

__all__ = [
    "PROMPT",
    "ROLES",
    "TASKS",
    "Delivery",
    "Instance",
    "Model",
    "Outcome",
    "Status",
    "Step",
    "StepKind",
    "Task",
    "find_task",
]
