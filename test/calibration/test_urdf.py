"""`reeds calibrate urdf`, read by ROS's own parser and by the specification's arithmetic."""

import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from quay_scene import MOUNTS, pose

from reeds_ros.cli.dispatch import main
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.run_writer import create_run

ODD = 'mäst <&"> top'
TRANSFORMS = [
    Transform("footprint", "base_link", pose((0, 0, 0.4))),
    *(Transform("base_link", *each) for each in MOUNTS.items()),
    Transform("left", "down", pose((1, 2, 3), angles_deg=(20, 90, -35))),
    Transform("down", ODD, pose((0, -1e-7, 3), angles_deg=(180, -89.9999, 10))),
]


def export(folder, transforms, *words):
    with create_run(folder / "run", calibration=Calibration({}, transforms)):
        pass
    return main(["calibrate", "urdf", str(folder / "run"), "--out", str(folder / "a.urdf"), *words])


def root_from(robot, link):
    """URDF turns about the fixed axes x, y and z, in that order."""
    joints = {joint.find("child").get("link"): joint for joint in robot.iter("joint")}
    if link not in joints:
        return np.eye(4)
    origin, matrix = joints[link].find("origin"), np.eye(4)
    for axis, angle in enumerate(map(float, origin.get("rpy").split())):
        turn, others = np.eye(4), [(axis + 1) % 3, (axis + 2) % 3]
        cos, sin = np.cos(angle), np.sin(angle)
        turn[np.ix_(others, others)] = [[cos, -sin], [sin, cos]]
        matrix = turn @ matrix
    matrix[:3, 3] = origin.get("xyz").split()
    return root_from(robot, joints[link].find("parent").get("link")) @ matrix


def test_the_joints_give_the_calibrations_transforms(tmp_path, program, capsys):
    (mesh := tmp_path / "my hull.stl").write_text("solid hull\nendsolid hull\n")
    stray = Transform("shore", "beacon", np.eye(4))
    assert export(tmp_path, [stray, *TRANSFORMS], "--hull", str(mesh), "--hull-scale", "1e-3") == 0
    assert "no transform connects them: shore, beacon" in capsys.readouterr().out
    words = [program("check_urdf"), tmp_path / "a.urdf"]
    checked = subprocess.run(words, capture_output=True, text=True, check=True, timeout=60)
    assert "root Link: footprint has 1 child" in checked.stdout
    assert (ODD in checked.stdout, checked.stderr) == (True, "")
    robot = ElementTree.parse(tmp_path / "a.urdf").getroot()
    for each in TRANSFORMS:
        wanted = Calibration({}, TRANSFORMS).transform("footprint", each.child)
        assert root_from(robot, each.child) == pytest.approx(wanted, abs=1e-8)
    meshes = [each.attrib for each in robot.findall("link[@name='base_link']/*/geometry/mesh")]
    uri = f"file://{tmp_path}/my%20hull.stl"
    assert meshes == [{"filename": uri, "scale": "0.001 0.001 0.001"}] * 2


@pytest.mark.parametrize(
    ("transforms", "words", "message"),
    [
        ([], "", "has no transforms"),
        (TRANSFORMS, "--hull nowhere.stl", "no such mesh file"),
        (TRANSFORMS, "--hull-scale 2", "needs --hull"),
        (TRANSFORMS[-1:], "--hull package://boat/hull.dae", "no frame base_link"),
        ([Transform("a", "b\x07", np.eye(4))], "", "cannot hold the name 'b\\x07'"),
    ],
)
def test_what_cannot_be_exported_is_named(tmp_path, capsys, transforms, words, message):
    assert export(tmp_path, transforms, *words.split()) != 0
    assert message in capsys.readouterr().err
    assert not (tmp_path / "a.urdf").exists()


def test_a_file_is_never_overwritten(tmp_path):
    (tmp_path / "a.urdf").write_text("mine")
    assert export(tmp_path, TRANSFORMS) == 2
    assert (tmp_path / "a.urdf").read_text() == "mine"
