"""What `ros2 run reeds_ros NAME` starts: a command that takes ROS parameters, or an algorithm."""

import gc
import re
import signal
import sys
from importlib import import_module
from typing import NamedTuple

from reeds_ros.cli.exits import exit_code_of
from reeds_ros.cli.parameters import ParameterParser, check_names
from reeds_ros.nodes.arguments import split_arguments


class Executable(NamedTuple):
    """A parameter file knows it as `namespace`/NAME."""

    command: str
    namespace: str


EXECUTABLES = {
    "recorder": Executable("record", "/"),
    "driver": Executable("driver", "/"),
    "replay": Executable("replay", "/reeds"),
    "evaluator": Executable("evaluate", "/reeds"),
    "scorer": Executable("scorer", "/reeds"),
}


def parser_of(name: str) -> ParameterParser:
    module = import_module(f"reeds_ros.cli.{EXECUTABLES[name].command}_command")
    parser = ParameterParser(
        prog=f"ros2 run reeds_ros {name}",
        epilog="Each argument is a ROS parameter too, in lower case and with _ for -.",
        allow_abbrev=False,
    )
    module.add_arguments(parser)
    parser.set_defaults(run_command=module.run)
    return parser


def _run(name: str) -> int:
    parser = parser_of(name)
    gc.freeze()  # as `reeds` does
    given = split_arguments(name, EXECUTABLES[name].namespace, sys.argv[1:])
    if warning := given.unread or check_names(given.parameters, parser.parameters(), given.shared):
        print(f"{name}: {warning}", file=sys.stderr)
    arguments = parser.parse(given.parameters, given.words)
    # `ros_running` reads these, in child processes too. Those must keep their own names.
    node = getattr(arguments, "device", name)
    sys.argv[1:] = [re.sub(r"^(?=__n(ode|ame):=)", f"{node}:", each) for each in given.ros_words]
    try:
        return int(arguments.run_command(arguments))
    except KeyboardInterrupt:
        if name != "replay":  # which leaves nothing undone, so launch should see no failure
            raise
        return 0


def _interrupt_once(*_: object) -> None:
    """Ctrl-C can come twice, from the terminal and from launch, and must not cut the clean-up."""
    signal.signal(signal.SIGINT, lambda *_: None)
    raise KeyboardInterrupt


def main() -> int:
    name = sys.argv.pop(1)
    if name not in EXECUTABLES:  # importing is slow, and may be interrupted too
        module = "reeds_ros.cli.algorithm_executable"
        return exit_code_of(lambda: import_module(module).run_algorithm(name), name)
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, _interrupt_once)
    return exit_code_of(lambda: _run(name), name)


if __name__ == "__main__":  # the drivers' processes import this module
    sys.exit(main())
