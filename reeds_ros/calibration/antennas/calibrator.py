"""Finds the receiver, any further antennas and the IMU, and makes a calibration of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from reeds_ros.calibration.antennas.imu_fit import Found
from reeds_ros.calibration.antennas.lidar_motion import lidar_motion, speed_m_s
from reeds_ros.calibration.antennas.motion import Felt, Motion, Placement, Track
from reeds_ros.calibration.antennas.mounts import (
    TURN_KEYS,
    check_movable,
    mount_of,
    placement_of,
    pose_in,
    with_mounts,
)
from reeds_ros.calibration.antennas.receiver_fit import (
    LEAST_EPOCHS,
    Readings,
    fit_receiver,
    measured_axes,
    usable,
)
from reeds_ros.calibration.antennas.recordings import Excerpt, Topics, liveliest_start_ns
from reeds_ros.calibration.antennas.verdict import TIME_KEY, check_sure, doubts
from reeds_ros.calibration.findings import Estimate, Findings, SensorFindings, UndeterminedError
from reeds_ros.calibration.increments import Floats
from reeds_ros.drivers.settings import BASE_FRAME
from reeds_ros.errors import DataError, UsageError, suggest
from reeds_ros.log import Calibration, Run

_MOST_STRAIN = 10.0  # how many of their stated deviations the fixes may be off, RMS


@dataclass(frozen=True, eq=False)
class _Sensor:
    """`axes` are those of roll, pitch and yaw that its data can tell."""

    frame: str
    found: Found
    axes: tuple[int, ...] = (0, 1, 2)


def calibrate_antennas(
    run: Run,
    topics: Topics,
    *,
    keep: str | None = None,
    start_s: float | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> tuple[Calibration, Findings]:
    """`keep` is the topic or the frame of the sensor whose mount stays: by default the lidar.

    Raises UndeterminedError.
    """
    frames = {topic: run.frame_id(topic) for topic in (topics.lidar, topics.imu, topics.fix)}
    if len({*frames.values()}) < len(frames):
        raise UsageError(f"{', '.join(frames)} must each have a frame of their own")
    named = {frame: topic for topic, frame in frames.items()} | {topic: topic for topic in frames}
    if (held := named.get(keep or topics.lidar)) is None:
        raise UsageError(f"--keep cannot hold {keep!r}; {suggest(str(keep), frames.values())}")
    check_movable(run.calibration, frames.values(), frames[held])
    if start_s is None:
        start_ns = liveliest_start_ns(run, topics)
    elif (start_ns := run.start_ns + round(min(start_s, 1e9) * 1e9)) >= run.end_ns:
        raise UsageError(f"--start lies beyond the run's {(run.end_ns - run.start_ns) / 1e9:.1f} s")
    survey = _Survey(Excerpt(run, start_ns), topics, frames, held, progress)
    survey.sensors[topics.lidar].found.residuals["start_s"] = (start_ns - run.start_ns) / 1e9

    results = {topic: survey.findings(topic, sensor) for topic, sensor in survey.sensors.items()}
    check_sure(results)
    _note_antennas(results[topics.fix], run.calibration, frames[topics.fix], topics)
    for topic in topics.other_fixes:
        results[topic] = survey.add_antenna(topic)
    offsets_ns = {
        topic: round(results[topic].estimates[TIME_KEY].value * 1e6)
        for topic in (topics.lidar, topics.imu)
    }
    calibration = replace(
        with_mounts(run.calibration, survey.poses()),
        time_offsets_ns={**run.calibration.time_offsets_ns, **offsets_ns},
    )
    return calibration, Findings(method="antennas", run=run.id, sensors=results)


def _note_antennas(found: SensorFindings, before: Calibration, frame: str, topics: Topics) -> None:
    if topics.other_fixes:
        return
    antennas = [each.child for each in before.transforms if each.parent == frame]
    found.kept["the antennas' spacing"] = "the receiver gives the fix of one point only" + (
        f", so {', '.join(antennas)} follow its frame, as measured" if antennas else ""
    )


class _Survey:
    """The sensors in the lidar's frame, by topic."""

    def __init__(
        self,
        excerpt: Excerpt,
        topics: Topics,
        frames: dict[str, str],
        held: str,
        progress: Callable[[float], None],
    ) -> None:
        self._excerpt, self._topics, self._held = excerpt, topics, held
        self._before = before = excerpt.calibration
        navigation = excerpt.navigation(topics.imu, topics.fix)
        samples, (fixes, attitudes) = navigation.samples, excerpt.readings(navigation)
        ahead, _, up = pose_in(self._before, BASE_FRAME, frames[topics.lidar])[:3, :3]
        sweeps = excerpt.sweeps(topics.lidar, navigation, up, lambda share: progress(share / 2))
        felt = Felt(
            excerpt.seconds(samples["stamp_ns"]), samples["gyro_rad_s"], samples["force_m_s2"]
        )
        lag_s = before.time_offsets_ns.get(topics.lidar, 0) / 1e9
        shore, imu = lidar_motion(
            sweeps,
            felt,
            placement_of(pose_in(self._before, frames[topics.lidar], frames[topics.imu]), lag_s),
            lambda time_s: ahead * speed_m_s(fixes, time_s),
            lambda share: progress((1 + share) / 2),
        )
        self._track: Track = shore.track
        self._motion = Motion(shore.track, felt, imu.placement)
        used = len(shore.track.times_s)
        seen = {"sweeps": used, "sweeps_left_out": len(sweeps) - used, "planes": shore.planes}
        seen_as = placement_of(np.eye(4), 0.0), np.zeros((7, 7))
        lidar = Found(*seen_as, {**seen, "plane_median_m": shore.scatter_m})
        self.sensors = {
            topics.lidar: _Sensor(frames[topics.lidar], lidar),
            topics.imu: _Sensor(frames[topics.imu], imu),
        }
        self.sensors[topics.fix] = self._receiver(topics.fix, frames[topics.fix], fixes, attitudes)
        if len(self.sensors[held].axes) < len(TURN_KEYS):
            raise UsageError(f"{held} comes with no whole attitude; --keep the lidar or the IMU")

    def add_antenna(self, topic: str) -> SensorFindings:
        """One that cannot be found stays as it was, and does not cost the others their result."""
        try:
            frame = self._excerpt.frame_id(topic)
            if frame in ("", BASE_FRAME, *(each.frame for each in self.sensors.values())):
                return SensorFindings(kept={"its place": "its fixes name no frame of their own"})
            navigation = self._excerpt.navigation(self._topics.imu, topic)
            fixes, attitudes = self._excerpt.readings(navigation)
            if topic.rpartition("/")[0] == self._topics.fix.rpartition("/")[0]:
                attitudes = attitudes.only(np.zeros(len(attitudes.times_s), np.bool_))
            sensor = self._receiver(topic, frame, fixes, attitudes)
        except (DataError, UndeterminedError) as error:
            return SensorFindings(kept={"its place": str(error).splitlines()[0]})
        found = self.findings(topic, sensor)
        if causes := doubts({topic: found}):
            return SensorFindings(kept={"its place": " ".join(causes)})
        self.sensors[topic] = sensor
        return found

    def poses(self) -> dict[str, Floats]:
        """Each frame's base_from_frame."""
        held = self.sensors[self._held]
        return {
            each.frame: mount_of(
                each.found, held.found, pose_in(self._before, BASE_FRAME, held.frame)
            ).base_from_sensor
            for each in self.sensors.values()
        }

    def findings(self, topic: str, sensor: _Sensor) -> SensorFindings:
        result, held = SensorFindings(residuals=sensor.found.residuals), self.sensors[self._held]
        if topic == self._held:
            result.kept["the mount"] = f"it holds {BASE_FRAME}"
        else:
            mount = mount_of(
                sensor.found, held.found, pose_in(self._before, BASE_FRAME, held.frame)
            )
            result.estimates = mount.estimates(self._before.transform(BASE_FRAME, sensor.frame))
            for key in (key for axis, key in enumerate(TURN_KEYS) if axis not in sensor.axes):
                del result.estimates[key]
                result.kept[key] = "the receiver does not measure it"
        if topic in (self._topics.lidar, self._topics.imu):
            result.estimates[TIME_KEY] = self._time_offset(topic, sensor.found)
        return result

    def _time_offset(self, topic: str, found: Found) -> Estimate:
        """To the receiver's clock. The IMU's samples were read with their earlier offset added."""
        clock = self.sensors[self._topics.fix].found
        before_ms = self._before.time_offsets_ns.get(topic, 0) / 1e6
        value_ms = 1e3 * (clock.placement.lag_s - found.placement.lag_s)
        return Estimate(
            value=value_ms + before_ms * (topic == self._topics.imu),
            deviation=1e3 * np.sqrt(clock.covariance[6, 6] + found.covariance[6, 6]),
            before=before_ms,
        )

    def _receiver(self, topic: str, frame: str, fixes: Readings, attitudes: Readings) -> _Sensor:
        guess = self._guess(frame)
        fixes, attitudes = (usable(each, self._track, guess.lag_s) for each in (fixes, attitudes))
        if len(np.unique(fixes.times_s.round())) < LEAST_EPOCHS:
            raise UndeterminedError(
                f"The place of {topic} is unknown: it has too few fixes while the lidar sees the "
                "shore. Drive under an open sky, away from bridges and cranes."
            )
        found = fit_receiver(self._track, self._motion, fixes, attitudes, guess)
        stated_m = float(np.linalg.norm(np.median(fixes.deviations, axis=0)))
        if (off_m := found.residuals["fix_rms_m"]) > _MOST_STRAIN * stated_m:
            raise UndeterminedError(
                f"The place of {topic} is unknown: its fixes lie {off_m:.2g} m off the lidar's "
                "path. Check that both are on one clock, and that the shore in sight is not afloat."
            )
        return _Sensor(frame, found, tuple(measured_axes(attitudes)))

    def _guess(self, frame: str) -> Placement:
        """As calibrated. So what the data does not tell stays as it is on the boat."""
        if main := self.sensors.get(self._topics.fix):
            anchor, lag_s = main, main.found.placement.lag_s
        else:
            anchor = self.sensors.get(self._held, self.sensors[self._topics.lidar])
            lag_s = self.sensors[self._topics.imu].found.placement.lag_s
        known = self._before.transform(anchor.frame, frame)
        own, on = placement_of(np.eye(4) if known is None else known, lag_s), anchor.found.placement
        return Placement(on.turn * own.turn, on.place_m + on.turn.apply(own.place_m), lag_s)
