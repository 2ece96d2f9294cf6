"""Takes a node's command line apart, by ROS's own rules."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from rclpy.context import Context
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python

from reeds_ros.errors import UsageError
from reeds_ros.lending.middleware import destroy_last

_PARAMETER_FLAGS = ("-p", "--param", "--params-file")


@dataclass(frozen=True)
class Arguments:
    """`ros_words` are the remaps and log levels. `unread` warns of files that gave nothing.

    `shared` are the parameters that a file's wildcards give to other nodes too.
    """

    words: list[str]
    ros_words: list[str]
    parameters: dict[str, object]
    unread: str | None = None
    shared: frozenset[str] = frozenset()


def split_arguments(name: str, namespace: str, argv: Sequence[str]) -> Arguments:
    """The parameters are those that a node of this name would get, remaps applied."""
    words: list[str] = []
    files = ["--ros-args"]
    ros_words, is_ros, rest = ["--ros-args"], False, iter(argv)
    for word in rest:
        if word == "--ros-args" or (is_ros and word == "--"):
            is_ros = word != "--"
        elif is_ros and word in _PARAMETER_FLAGS:
            value = next(rest, "")
            files += [word, value] if word == "--params-file" else []
        else:
            (ros_words if is_ros else words).append(word)
    if "--ros-args" not in argv:
        return Arguments(words, [], {})
    full_name, parameters, shared = _parameters(name, namespace, argv, files)
    unread = None
    if "--params-file" in argv and not parameters:
        unread = f"the parameter file has nothing under {full_name}, /**/{name} or /**"
    return Arguments(words, ros_words, parameters, unread, shared)


def _parameters(
    name: str, namespace: str, argv: Sequence[str], files: list[str]
) -> tuple[str, dict[str, object], frozenset[str]]:
    context = Context()
    new_node = partial(Node, context=context, enable_rosout=False, start_parameter_services=False)
    try:
        context.init([name, *argv], initialize_logging=False)
        node = new_node(name, namespace=namespace)
    except (rclpy_implementation.RCLError, rclpy_implementation.UnknownROSArgsError) as error:
        context.try_shutdown()
        cause = re.sub(r", at \S+:\d+", "", str(error))
        raise UsageError(f"ROS refuses these arguments: {cause}") from None
    given = {
        key: parameter_value_to_python(each.get_parameter_value())
        for key, each in node._parameter_overrides.items()
    }
    full_name = node.get_fully_qualified_name()
    other = new_node(
        f"not_{name}", namespace=node.get_namespace(), cli_args=files, use_global_arguments=False
    )
    shared = frozenset(other._parameter_overrides)
    destroy_last(other, node)
    context.shutdown()
    return full_name, given, shared
