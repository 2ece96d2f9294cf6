"""The few minutes of a run that the calibration uses, in seconds since their start."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.antennas.patches import FIELDS, Sweep, sweep_of
from reeds_ros.calibration.antennas.receiver_fit import Readings
from reeds_ros.calibration.increments import Floats
from reeds_ros.calibration.navigation import Navigation, Sources, read_navigation
from reeds_ros.errors import DataError, UsageError
from reeds_ros.geometry.local_frame import LocalFrame
from reeds_ros.geometry.trajectory import nearest
from reeds_ros.log import Run
from reeds_ros.log.streams import Message
from reeds_ros.tasks.roles import ROLES

SPAN_S = 180

_FIX = "sensor_msgs/msg/NavSatFix"
_SWEEP_GAP_NS = 450_000_000
_MOST_IMU_GAP_NS = 100_000_000
_MARGIN_NS = 200_000_000  # for a sweep's length, and the clocks' errors
_GLANCES = 600
_NO_TIMES = (
    "its points need x, y, z and time, in seconds from the stamp: a sweep that cannot be "
    "straightened would give wrong mounts"
)


@dataclass(frozen=True)
class Topics:
    """`fix` is the receiver's, and each of `other_fixes` is of one further antenna."""

    lidar: str
    imu: str
    fix: str
    other_fixes: tuple[str, ...]


def choose_topics(run: Run, lidar: str | None, imu: str | None, fix: str | None) -> Topics:
    def holding(types: Collection[str]) -> list[str]:
        return sorted(topic for topic, s in run.streams.items() if s.type in types and s.messages)

    def one(name: str, named: str | None, fitting: list[str], usual: Collection[str]) -> str:
        if not fitting:
            raise DataError(
                run.path, f"it has no {name}; record the lidar, the receiver and the IMU"
            )
        likely = [run.stream(named).topic] if named else [t for t in fitting if t in usual]
        if len(likely := likely or fitting) > 1 or likely[0] not in fitting:
            raise UsageError(f"--{name} must name one of {', '.join(fitting)}")
        return likely[0]

    fixes, inertial = holding([_FIX]), holding(ROLES["imu"].types)
    attitudes = {f"{topic.rpartition('/')[0]}/attitude" for topic in fixes} & {*inertial}
    fix = one("fix", fix, fixes, [topic.replace("/attitude", "/fix") for topic in attitudes])
    return Topics(
        one("lidar", lidar, holding(ROLES["lidar"].types), [run.roles.get("lidar", "")]),
        one("imu", imu, sorted({*inertial} - attitudes), [run.roles.get("imu", "")]),
        fix,
        tuple(topic for topic in fixes if topic != fix),
    )


def liveliest_start_ns(run: Run, topics: Topics) -> int:
    """Of the span in which the boat turns most, about its vertical and across it."""
    streams = [run.stream(topic) for topic in (topics.lidar, topics.imu, topics.fix)]
    first_ns, last_ns = max(s.start_ns for s in streams), min(s.end_ns for s in streams)
    if last_ns - first_ns <= SPAN_S * 10**9:
        return first_ns
    stamps_ns = range(first_ns, last_ns, (last_ns - first_ns) // _GLANCES)
    rates = np.zeros((len(stamps_ns), 3))
    for index, stamp_ns in enumerate(stamps_ns):
        if message := next(run.messages(topics.imu, stamp_ns, stamp_ns + 10**9), None):
            gyro = run.deserialize(message).angular_velocity
            rates[index] = gyro.x, gyro.y, gyro.z
    sums = np.cumsum(np.nan_to_num(np.abs(rates)).clip(max=1.0), axis=0)
    glances = min(max(SPAN_S * 10**9 // stamps_ns.step, 1), len(sums) - 1)
    return stamps_ns[int(np.prod(sums[glances:] - sums[:-glances] + 1e-3, axis=1).argmax())]


class Excerpt(Run):
    """A run that has messages only in the span from `start_ns`. Closing it closes the run."""

    def __init__(self, run: Run, start_ns: int) -> None:
        vars(self).update(vars(run))
        self.start_ns, self.end_ns = start_ns, start_ns + SPAN_S * 10**9

    def messages(
        self,
        topics: Iterable[str] | None = None,
        start_ns: int | None = None,
        end_ns: int | None = None,
    ) -> Iterator[Message]:
        span_ns = max(start_ns or 0, self.start_ns), min(end_ns or self.end_ns, self.end_ns)
        return super().messages(topics, *span_ns)

    def navigation(self, imu: str, fix: str) -> Navigation:
        # The antenna's place is what is sought, so any will do.
        return read_navigation(self, Sources(imu, fix, antenna_m=(0, 0, 0)))

    def readings(self, navigation: Navigation) -> tuple[Readings, Readings]:
        """The fixes and the attitudes, in east, north and up amid the fixes."""
        fixes, attitudes = navigation.fixes, navigation.attitudes
        frame = LocalFrame(tuple(np.quantile(fixes["place"], 0.5, 0, method="lower").tolist()))
        angles_rad = np.zeros((0, 3))
        if len(attitudes):
            places = fixes["place"][nearest(fixes["stamp_ns"], attitudes["stamp_ns"], 2**62)]
            turns = frame.from_level(places) * Rotation.from_quat(attitudes["xyzw"])
            angles_rad = turns.as_euler("xyz")
        positions_m = frame.positions_m(fixes["place"])
        return (
            Readings(self.seconds(fixes["stamp_ns"]), positions_m, fixes["deviations_m"]),
            Readings(self.seconds(attitudes["stamp_ns"]), angles_rad, attitudes["deviations_rad"]),
        )

    def sweeps(
        self, topic: str, navigation: Navigation, up: Floats, progress: Callable[[float], None]
    ) -> list[Sweep]:
        """Two a second, from the longest time through which the IMU's samples are unbroken."""
        samples_ns = navigation.samples["stamp_ns"]
        breaks = np.flatnonzero(np.diff(samples_ns) > _MOST_IMU_GAP_NS) + 1
        unbroken_ns = max(np.split(samples_ns, breaks), key=len)
        due_ns, end_ns = int(unbroken_ns[0]) + _MARGIN_NS, int(unbroken_ns[-1]) - _MARGIN_NS
        sweeps = []
        for logged_ns in self.stamps(topic, due_ns):
            if logged_ns > min(end_ns, self.end_ns):
                break
            if logged_ns >= max(due_ns, self.start_ns):
                cloud, points = next(self.clouds(topic, logged_ns))
                if not {*FIELDS} <= {*(points.dtype.names or ())} or (points["time"] > 1).any():
                    raise DataError(self.path, _NO_TIMES, place=topic)
                sweeps.append(sweep_of(points, (cloud.stamp_ns - self.start_ns) / 1e9, up))
                due_ns = logged_ns + _SWEEP_GAP_NS
                progress((logged_ns - self.start_ns) / (end_ns - self.start_ns))
        return sweeps

    def seconds(self, stamps_ns: Iterable[int]) -> Floats:
        return (np.asarray(stamps_ns, np.int64) - self.start_ns) / 1e9
