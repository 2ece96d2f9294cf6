"""Writes harbour traffic as a run, with exact boxes as its truth."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import UsageError
from reeds_ros.geometry import Trajectory
from reeds_ros.log import Calibration, Transform, messages
from reeds_ros.log.clouds import cloud_message
from reeds_ros.log.run_writer import RunWriter, create_run
from reeds_ros.simulation import earth
from reeds_ros.simulation.logbook import LABELLED_BY
from reeds_ros.simulation.motion import Course
from reeds_ros.simulation.outfit import Outfit
from reeds_ros.simulation.traffic.harbour import KINDS, Harbour, build_harbour
from reeds_ros.simulation.traffic.sweeper import MOUNT_M, TURN_S, Sweeper
from reeds_ros.simulation.traffic.transponders import sentences
from reeds_ros.simulation.voyage import START_NS, check_space, finish
from reeds_ros.truth.records import BOX_3D, Box3DTruth, PoseTruth, Truth

TRAFFIC_SECONDS = 60
LIDAR_TOPIC = "/lidar/points"

# AIS listens this long before the lidar starts, as it has done at any time of a long run.
_LISTENS_S = 360
_LINGERS_S = 3
_POSE_STEP_NS = 20_000_000
_BYTES_PER_S = 1_500_000


@dataclass(frozen=True, eq=False)
class Traffic:
    """What the truth does not hold. Vessel N has the track N + 1; `hits` is (seconds, vessels)."""

    has_ais: NDArray[np.bool_]
    hits: NDArray[np.intp]


def write_traffic(
    path: Path,
    seconds: float = TRAFFIC_SECONDS,
    seed: int = 0,
    *,
    progress: Callable[[float], None] | None = None,
) -> Traffic:
    """There is a sweep, and a box of each vessel, at each whole second before `seconds`."""
    if not 0 < seconds < math.inf:
        raise UsageError(f"traffic cannot last {seconds} seconds; give a number above zero")
    check_space(path, seconds, seconds * _BYTES_PER_S)
    harbour, outfit, count = build_harbour(seed), Outfit(["ais"]), math.ceil(seconds)
    mount = np.eye(4)
    mount[:3, 3] = MOUNT_M
    calibration = Calibration({}, [Transform("base_link", "lidar", mount)])
    hits = np.zeros((count, len(harbour.vessels)), np.intp)
    with create_run(
        path,
        roles={"lidar": LIDAR_TOPIC},
        calibration=calibration,
        rig_name="simulated",
        simulated=True,
    ) as writer:
        # A run ends with its last message, and the last sweep is stamped before its second.
        sent = sentences(harbour, -_LISTENS_S, count + _LINGERS_S)
        first_ns, length_ns = START_NS - _LISTENS_S * 10**9, sent[-1].time_ns
        heard = outfit.record(writer, calibration, seed, first_ns, length_ns, lambda _: iter(sent))
        finish([heard], None)
        finish([_sweep(writer, harbour, hits)], progress)
        writer.add_truth(Truth(_poses(harbour, count), boxes_3d=_boxes(harbour, hits)))
    return Traffic(np.array([vessel.has_ais for vessel in harbour.vessels]), hits)


def _sweep(
    writer: RunWriter, harbour: Harbour, hits: NDArray[np.intp]
) -> Generator[float, None, None]:
    """Fills `hits`, and yields the share done."""
    sweeper, bag = Sweeper(harbour), writer.topic_bag(LIDAR_TOPIC)
    for second in range(len(hits)):
        turn, stamp_ns = sweeper.turn(second), START_NS + second * 10**9 - round(TURN_S * 5e8)
        hits[second] = turn.hits
        data = messages.serialize(cloud_message(stamp_ns, "lidar", turn.points))
        bag.write(LIDAR_TOPIC, messages.POINT_CLOUD, stamp_ns, data)
        yield (second + 1) / len(hits)


def _poses(harbour: Harbour, count: int) -> PoseTruth:
    times_ns = np.arange(-(10**8), (count - 1) * 10**9 + 10**8 + 1, _POSE_STEP_NS)
    poses = harbour.boat.world_from_body(times_ns / 1e9)
    poses[:, 2, 3] += harbour.level_m
    origin = earth.LATITUDE_DEG, earth.LONGITUDE_DEG, earth.SEA_LEVEL_M - harbour.level_m
    return PoseTruth("base_link", Trajectory(START_NS + times_ns, poses), origin)


def _boxes(harbour: Harbour, hits: NDArray[np.intp]) -> Box3DTruth:
    seconds = np.arange(len(hits))
    boxes, stamps_ns = np.zeros(hits.shape, BOX_3D), START_NS + seconds * 10**9
    boxes["stamp_ns"], boxes["ignored"] = stamps_ns[:, np.newaxis], hits == 0
    for number, (own, vessel) in enumerate(zip(boxes.T, harbour.vessels, strict=True), 1):
        assert vessel.kind
        assert isinstance(vessel.motion, Course)
        poses = vessel.motion.world_from_body(seconds.astype(np.float64))
        own["class_id"], own["track_id"] = KINDS.index(vessel.kind) + 1, number
        own["centre_m"] = poses[:, :3] @ (0, 0, vessel.size_m[2] / 2, 1) + (0, 0, harbour.level_m)
        own["size_m"], own["yaw_rad"] = vessel.size_m, np.arctan2(poses[:, 1, 0], poses[:, 0, 0])
    names = {number: kind.name for number, kind in enumerate(KINDS, 1)}
    return Box3DTruth(names, stamps_ns, boxes.ravel(), LABELLED_BY)
