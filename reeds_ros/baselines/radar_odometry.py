"""The `radar_odometry` baseline's node."""

import numpy as np

from reeds_ros.algorithm import AlgorithmNode, Turn
from reeds_ros.algorithm.messages import header_at, pose_message, stamp_ns_of
from reeds_ros.baselines.radar_matching import MAX_RANGE_M, THRESHOLD, RadarMatcher, leading_edges
from reeds_ros.baselines.settings import declare_number


class RadarOdometry(AlgorithmNode):
    task = "odometry"

    def __init__(self, **options: object) -> None:
        super().__init__("radar_odometry", **options)
        self._threshold = declare_number(
            self, "threshold", THRESHOLD, (1, 15), "the weakest echo of something solid"
        )
        self._max_range_m = declare_number(
            self, "max_range_m", MAX_RANGE_M, (20, 2000), "further echoes are left out"
        )
        self._matcher = RadarMatcher()
        self._poses = self.create_result_publisher()
        self.create_loaned_subscription("radar", self.on_turn)

    def on_turn(self, turn: Turn) -> None:
        azimuth_rad, times_s, range_m = np.array([turn.azimuth_rad, turn.time_s, turn.range_m], "d")
        echoes = leading_edges(
            turn.echoes, azimuth_rad, times_s, range_m, self._threshold, self._max_range_m
        )
        for stamp_ns, pose in self._matcher.add(stamp_ns_of(turn.header), echoes):
            self._poses.publish(pose_message(header_at(stamp_ns, "odom"), pose))
