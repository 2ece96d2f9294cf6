"""The formats that `reeds import` reads: each is `FORMAT` in the module of its name."""

from collections.abc import Mapping
from importlib import import_module

from reeds_ros.datasets.importer import Format

_MODULES = ("kitti_odometry", "coco", "mot", "rgbd", "middlebury", "av2", "rpx", "images", "video")

FORMATS: Mapping[str, Format] = {
    name.replace("_", "-"): import_module(f"{__package__}.{name}").FORMAT for name in _MODULES
}
