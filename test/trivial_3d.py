"""The answers that take no thought, which the 3D baselines must beat."""

import numpy as np
from std_msgs.msg import Header

from reeds_ros.algorithm import AlgorithmNode
from reeds_ros.algorithm.messages import Box3D, boxes_3d_message, cloud_message, path_message


class Trivial(AlgorithmNode):
    role = "lidar"

    def __init__(self, **options):
        super().__init__("trivial", **options)
        self.label = self.declare_parameter("class_name", "boat").value
        self.answers, self.previous = self.create_result_publisher(), 0
        self.create_loaned_subscription(self.role, lambda x: self.answers.publish(self.answer(x)))


class FixedBoxes(Trivial):
    """Every 20 m along both sides."""

    task = "detection_3d"

    def answer(self, cloud):
        boxes = (
            Box3D((x, y, 0), label=self.label, score=1 / np.hypot(x, y), track=f"{x} {y}")
            for x in range(-100, 101, 20)
            for y in (-15, 15)
        )
        return boxes_3d_message(cloud.header, boxes)


class FixedTracks(FixedBoxes):
    task = "tracking_3d"


class ZeroFlow(Trivial):
    task = "scene_flow"

    def answer(self, cloud):
        zeros, self.previous = np.zeros(self.previous), cloud.points.size
        return cloud_message(cloud.header, dict.fromkeys(("flow_x", "flow_y", "flow_z"), zeros))


class UnmovedSweeps(Trivial):
    task = "reconstruction_3d"

    def answer(self, cloud):
        header = Header(stamp=cloud.header.stamp, frame_id="odom")
        return cloud_message(header, {axis: cloud.points[axis] for axis in "xyz"})


class StandingStill(Trivial):
    task = "forecasting"
    role = "prompt"

    def answer(self, prompt):
        return path_message(
            prompt.header, prompt.ahead_s, [prompt.past_m[-1]] * len(prompt.ahead_s)
        )
