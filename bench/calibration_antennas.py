"""How far `reeds calibrate antennas` is from the simulator's truth, for bench/calibration.py."""

import numpy as np

from reeds_ros.geometry.poses import angles_deg
from reeds_ros.log import Calibration

_TOPICS = {"lidar": "/lidar/packets", "imu": "/imu/data_raw"}


def errors(found: Calibration, true: Calibration) -> dict[str, float]:
    """Relative to the lidar. `antennas_m` is the worst of the fix's point and its antennas."""

    def off(frame: str) -> tuple[float, float]:
        own, right = (each.transform("lidar", frame) for each in (found, true))
        assert own is not None
        assert right is not None
        turn_deg = angles_deg(np.linalg.solve(right, own)[np.newaxis])[0]
        return float(np.linalg.norm(own[:3, 3] - right[:3, 3])), float(turn_deg)

    antennas = ["gnss", *(each.child for each in true.transforms if each.parent == "gnss")]
    result = {"antennas_m": max(off(frame)[0] for frame in antennas), "gnss_deg": off("gnss")[1]}
    result["imu_m"], result["imu_deg"] = off("imu")
    for name, topic in _TOPICS.items():
        own_ns, right_ns = (each.time_offsets_ns.get(topic, 0) for each in (found, true))
        result[f"{name}_time_ms"] = abs(own_ns - right_ns) / 1e6
    return result
