"""The scorer of each task."""

from collections.abc import Mapping

from reeds_ros.scoring.detection_2d import Detection2DScorer
from reeds_ros.scoring.odometry import OdometryScorer
from reeds_ros.scoring.protocol import TaskScorer

SCORERS: Mapping[str, type[TaskScorer]] = {
    "odometry": OdometryScorer,
    "detection_2d": Detection2DScorer,
}
