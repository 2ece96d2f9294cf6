"""What the baselines' nodes share: checked ROS parameters."""

from typing import TypeVar

from rcl_interfaces.msg import ParameterDescriptor

from reeds_ros.algorithm import AlgorithmNode
from reeds_ros.errors import UsageError

Number = TypeVar("Number", int, float)


def declare_number(
    node: AlgorithmNode, name: str, default: Number, limits: tuple[float, float], description: str
) -> Number:
    """Declares a read-only parameter. Unlike ROS's own check, this takes 4 for 4.0."""
    descriptor = ParameterDescriptor(description=description, read_only=True, dynamic_typing=True)
    value = node.declare_parameter(name, default, descriptor).value
    if type(value) not in (int, type(default)) or not limits[0] <= value <= limits[1]:
        kind = "a whole number" if isinstance(default, int) else "a number"
        raise UsageError(
            f"the parameter {name} is {value!r}, but must be {kind} from {limits[0]} to {limits[1]}"
        )
    return type(default)(value)


def declare_max_pixels(node: AlgorithmNode, default: int) -> int:
    return declare_number(
        node, "max_pixels", default, (10_000, 1 << 28), "larger frames are halved"
    )
