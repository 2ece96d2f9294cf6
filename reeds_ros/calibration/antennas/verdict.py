"""Whether each quantity was found well enough, and what to do on the water if it was not."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from reeds_ros.calibration.findings import SensorFindings, UndeterminedError

TIME_KEY = "time_offset_ms"


class _Need(NamedTuple):
    words: str
    most_deviation: float
    advice: str


_TURN = "Drive figures of eight for three minutes, in some swell and with an RTK fix."
_ROLL = (
    "Make the boat roll by 5° for three minutes, with an RTK fix: cross a wake or a swell, or have "
    "the crew rock it. Keep roofs or slopes in the lidar's sight."
)
_NEEDS = {
    "x_m": _Need("place fore and aft", 0.015, _TURN),
    "y_m": _Need("place athwartships", 0.015, _TURN),
    "z_m": _Need("height", 0.015, _ROLL),
    "roll_deg": _Need("roll", 0.05, _TURN),
    "pitch_deg": _Need("pitch", 0.05, _TURN),
    "yaw_deg": _Need("yaw", 0.05, _ROLL),
    TIME_KEY: _Need("time offset", 1.0, _ROLL),
}


def doubts(sensors: Mapping[str, SensorFindings]) -> list[str]:
    """Sentences: those on the quantities that one manoeuvre would tell, and then that manoeuvre."""
    by_advice = defaultdict(list)
    for topic, sensor in sensors.items():
        for key, estimate in sensor.estimates.items():
            need, unit = _NEEDS[key], key.rpartition("_")[2]
            if estimate.deviation > need.most_deviation:
                by_advice[need.advice].append(
                    f"The {need.words} of {topic} is unknown: its deviation is "
                    f"{estimate.deviation:.2g} {unit}, over the limit of {need.most_deviation:g}."
                )
    return [line for advice, lines in by_advice.items() for line in (*lines, advice)]


def check_sure(sensors: Mapping[str, SensorFindings]) -> None:
    if causes := doubts(sensors):
        raise UndeterminedError(*causes)
