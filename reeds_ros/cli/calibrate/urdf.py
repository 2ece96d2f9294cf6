"""`reeds calibrate urdf`: the rig's frames, for RViz and robot_state_publisher."""

import argparse
from pathlib import Path

from reeds_ros.cli.terminal import positive
from reeds_ros.errors import DataError, UsageError, printable
from reeds_ros.export.urdf import Hull, robot_of
from reeds_ros.log import open_run
from reeds_ros.log.files import refuse_existing, replace_file

_MESHES = (".stl", ".dae", ".obj", ".ply", ".glb", ".gltf", ".mesh")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run, or a bag with /tf_static")
    add("--out", type=Path, required=True, metavar="FILE", help="the URDF file to write")
    add("--hull", metavar="MESH", help="a file or a package:// address, drawn in base_link")
    add("--hull-scale", type=positive, metavar="M", help="metres in the mesh's unit (default: 1)")


def run(arguments: argparse.Namespace) -> int:
    refuse_existing(arguments.out)
    if arguments.hull is None and arguments.hull_scale:
        raise UsageError("--hull-scale needs --hull")
    hull = None if arguments.hull is None else Hull(_uri(arguments.hull), arguments.hull_scale or 1)
    with open_run(arguments.run) as opened:
        robot = robot_of(opened.id, opened.calibration, hull)
    replace_file(arguments.out, robot.text)
    print(printable(f"Wrote {len(robot.links)} links to {arguments.out}"))
    if robot.left_out:
        print(printable(f"Left out, as no transform connects them: {', '.join(robot.left_out)}"))
    return 0


def _uri(mesh: str) -> str:
    """ROS's tools take no relative path."""
    if mesh.startswith("package://"):
        return mesh
    if not (path := Path(mesh.removeprefix("file://"))).is_file():
        raise DataError(path, "there is no such mesh file")
    if path.suffix.lower() not in _MESHES:
        raise DataError(path, f"a mesh's name should end in one of {', '.join(_MESHES)}")
    return path.absolute().as_uri()
