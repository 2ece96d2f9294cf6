"""A rig's frames as URDF: a link for each, held by a fixed joint."""

import warnings
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple
from xml.etree import ElementTree

from scipy.spatial.transform import Rotation

from reeds_ros.drivers.settings import BASE_FRAME
from reeds_ros.errors import ReedsError
from reeds_ros.log import Calibration, Transform


class Hull(NamedTuple):
    """A mesh in the frame base_link. `scale` turns its units into metres."""

    uri: str
    scale: float = 1.0


class Robot(NamedTuple):
    """`left_out` are the frames that no transform connects with the `links`."""

    text: str
    links: list[str]
    left_out: list[str]


def robot_of(name: str, calibration: Calibration, hull: Hull | None = None) -> Robot:
    """URDF is one tree: that of base_link, or with no such frame the largest."""
    above = {each.child: each.parent for each in calibration.transforms}
    if not (frames := list(dict.fromkeys([*above.values(), *above]))):
        raise ReedsError("the calibration has no transforms; give the devices their mounts")
    if hull and BASE_FRAME not in frames:
        raise ReedsError(f"the calibration has no frame {BASE_FRAME} to hold the hull")

    def root_of(frame: str) -> str:
        while frame in above:
            frame = above[frame]
        return frame

    largest = Counter(map(root_of, frames)).most_common(1)[0][0]
    root = root_of(BASE_FRAME) if BASE_FRAME in frames else largest
    links = [frame for frame in frames if root_of(frame) == root]
    for text in (name, *links, *([hull.uri] if hull else [])):
        if not (text and text.isprintable()):
            raise ReedsError(f"URDF cannot hold the name {text!r:.60}")

    robot = ElementTree.Element("robot", name=name)
    for frame in links:
        link = ElementTree.SubElement(robot, "link", name=frame)
        for use in ("visual", "collision") if hull and frame == BASE_FRAME else ():
            assert hull is not None
            geometry = ElementTree.SubElement(ElementTree.SubElement(link, use), "geometry")
            ElementTree.SubElement(
                geometry, "mesh", filename=hull.uri, scale=_row([hull.scale] * 3)
            )
    robot.extend([_joint(each) for each in calibration.transforms if each.child in links])
    ElementTree.indent(robot)
    text = ElementTree.tostring(robot, "utf-8", xml_declaration=True).decode() + "\n"
    return Robot(text, links, [frame for frame in frames if frame not in links])


def _joint(transform: Transform) -> ElementTree.Element:
    joint = ElementTree.Element("joint", name=f"{transform.child}_joint", type="fixed")
    ElementTree.SubElement(joint, "parent", link=transform.parent)
    ElementTree.SubElement(joint, "child", link=transform.child)
    pose = transform.parent_from_child
    with warnings.catch_warnings():
        # At a pitch of a right angle, many angles give the same turn, and any will do.
        warnings.filterwarnings("ignore", "Gimbal lock")
        rpy_rad = Rotation.from_matrix(pose[:3, :3]).as_euler("xyz")
    ElementTree.SubElement(joint, "origin", xyz=_row(pose[:3, 3]), rpy=_row(rpy_rad))
    return joint


def _row(values: Iterable[float]) -> str:
    return " ".join(f"{round(value, 12) + 0.0:.12g}" for value in values)
