"""Runs on disk. Only `open_run`, and what it returns, is public; the rest may change."""

from reeds_ros.log.calibration import Calibration, Transform
from reeds_ros.log.frames import StoredFrame
from reeds_ros.log.losses import Gap, UnlockedSpan
from reeds_ros.log.pose_streams import StoredPose, StoredTrajectory
from reeds_ros.log.run import Run, open_run
from reeds_ros.log.streams import Message, Stream
from reeds_ros.log.sweeps import StoredCloud, StoredTurn

__all__ = [
    "Calibration",
    "Gap",
    "Message",
    "Run",
    "StoredCloud",
    "StoredFrame",
    "StoredPose",
    "StoredTrajectory",
    "StoredTurn",
    "Stream",
    "Transform",
    "UnlockedSpan",
    "open_run",
]
