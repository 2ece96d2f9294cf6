"""A made-up lap, and an algorithm that knows its formula. The preset says how it answers."""

import numpy as np
from nav_msgs.msg import Odometry, Path
from scipy.spatial.transform import Rotation

from reeds_ros.algorithm import AlgorithmNode
from reeds_ros.algorithm.messages import pose_message

LAP_S = 4.0
CLIMB_M_S = 0.5
MAST_M = (3.0, 1.0, 4.0)
RIGHT, DRIFTING, SILENT = "40x60@10", "38x60@10", "36x60@10"
REVISED, REVISED_BOAT, ONLY_PATH, EARLY_PATH = "34x60@10", "32x60@10", "30x60@10", "28x60@10"


def world_from_boat(time_s):
    angle = 2 * np.pi * time_s / LAP_S
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xz", [0.1 * np.sin(3 * angle), angle]).as_matrix()
    pose[:3, 3] = 40 * np.sin(angle), -30 * np.cos(angle), 0
    return pose


def boat_from_camera():
    return np.column_stack([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [*MAST_M, 1.0]])


class Knowing(AlgorithmNode):
    task = "odometry"

    def __init__(self, **options):
        super().__init__("knowing", **options)
        self.answers = self.create_result_publisher()
        self.way, self.path = str(self.preset), Path()
        self.create_loaned_subscription("camera", self.on_frame)

    def on_frame(self, frame):
        time_s = frame.header.stamp.sec % 100 + frame.header.stamp.nanosec / 1e9
        pose = world_from_boat(time_s)
        if self.way != REVISED_BOAT:
            pose = pose @ boat_from_camera()
        self.path.poses.append(pose_message(frame.header, pose))
        pose[2, 3] += CLIMB_M_S * time_s * (self.way != RIGHT)
        answer = pose_message(frame.header, pose)
        if self.way == REVISED_BOAT:
            answer, stamped = Odometry(header=frame.header, child_frame_id="base_link"), answer
            answer.pose.pose = stamped.pose
        if self.way not in (SILENT, ONLY_PATH):
            self.answers.publish(self.path if self.way == EARLY_PATH else answer)

    def on_run_end(self):
        if self.way in (REVISED, REVISED_BOAT, ONLY_PATH):
            self.answers.publish(self.path)
