"""What `--truth` may be. Poses, and the cameras' boxes and tracks, are always written."""

from collections.abc import Collection, Sequence

from reeds_ros.errors import UsageError, suggest
from reeds_ros.simulation.sensor_names import ALL

_CAMERAS = ("camera", "stereo", "colour")
_SEEING = (*_CAMERAS, "lidar", "radar")

# Each needs one of its sensors.
TRUTHS = {
    "depth": _CAMERAS,
    "disparity": ("stereo",),
    "flow": _CAMERAS,
    "classes": _CAMERAS,
    "instances": _CAMERAS,
    "scene_flow": ("lidar",),
    "boxes_3d": _SEEING,
    "surface": _SEEING,
}
NONE = "none"


def choose_truths(names: Sequence[str], sensors: Collection[str]) -> frozenset[str]:
    """`all` is all that the sensors allow."""
    allowed = frozenset(name for name, needs in TRUTHS.items() if set(needs) & set(sensors))
    for name in names:
        if name == NONE and len(names) > 1:
            raise UsageError(f"the truth {NONE!r} cannot go with another")
        if name not in (*TRUTHS, ALL, NONE):
            hint = suggest(name, [*TRUTHS, ALL, NONE])
            raise UsageError(f"there is no simulated truth {name!r}; {hint}")
        if name in TRUTHS and name not in allowed:
            raise UsageError(f"the truth {name} needs the sensor {' or '.join(TRUTHS[name])}")
    return allowed if ALL in names else allowed & set(names)
