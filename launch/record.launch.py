"""Records one host's devices: `reeds record` under `ros2 launch`."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction
from launch.conditions import evaluate_condition_expression
from launch.substitutions import LaunchConfiguration

# Launch would otherwise kill the recorder 10 s after Ctrl-C, perhaps with its bags still open.
CLOSING_S = "150"


def recorder(context: LaunchContext) -> list[ExecuteProcess]:
    given = context.launch_configurations
    command = ["reeds", "record", f"--config={given['config']}"]
    command += [f"--{name}={given[name]}" for name in ("host", "seconds") if given[name]]
    command += [
        f"--{name}"
        for name in ("standby", "resume")
        if evaluate_condition_expression(context, [LaunchConfiguration(name)])
    ]
    command += ["--", given["run"]]
    return [ExecuteProcess(cmd=command, name="reeds", output="screen", sigterm_timeout=CLOSING_S)]


def generate_launch_description() -> LaunchDescription:
    arguments = {
        "run": (None, "the folder to create; with standby, the folder for runs"),
        "config": (None, "the rig file"),
        "host": ("", "which of the rig's hosts this is"),
        "seconds": ("", "stop this long after the drivers are up"),
        "standby": ("false", "wait for `reeds rig start`, or join a host that records"),
        "resume": ("false", "add to a run that this host has recorded before"),
    }
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=recorder)])
