"""Algorithms that look at a checkerboard through the pair that they are lent."""

import cv2
import numpy as np
from probes import Probe, digest
from tf2_msgs.msg import TFMessage

from reeds_ros.algorithm.messages import pose_message
from reeds_ros.calibration.corners import find_corners
from reeds_ros.codec import FrameFormat

INNER, SQUARE_M = (7, 4), 0.1
# As the simulator's board has them: about its middle, with y up.
CORNERS_M = SQUARE_M * np.array([(x - 3, 1.5 - y, 0) for y in range(4) for x in range(7)])


def corners_px(frame):
    height, width = frame.pixels.shape
    return find_corners(frame.pixels, FrameFormat(width, height), INNER).reshape(-1, 2)


class Raw(Probe):
    role = ("left", "right")

    def set_up(self):
        self.children = []
        self.create_subscription(TFMessage, "/tf_static", self.on_transforms, 1)

    def on_transforms(self, message):
        self.children = [each.child_frame_id for each in message.transforms]

    def on_frame(self, *frames):
        infos, shares = [frame.camera_info for frame in frames], frames[0].vignette
        grid_px = corners_px(frames[0]).reshape(4, 7, 2)
        middles_px = (grid_px[:-1, :-1] + grid_px[1:, 1:]) / 2
        x, y = middles_px[np.indices((3, 6)).sum(axis=0) % 2 == 1].round().astype(int).T
        self.note(
            digests=[digest(frame.pixels) for frame in frames],
            frame_ids=[frame.header.frame_id for frame in frames],
            children=self.children,
            corners_px=[corners_px(frame).tolist() for frame in frames],
            whites=frames[0].pixels[y, x].tolist(),
            shares=None if shares is None else shares[y, x].tolist(),
            right_has_vignette=frames[1].vignette is not None,
            **{key: [list(getattr(info, key)) for info in infos] for key in "kdrp"},
        )


class Rectified(Raw):
    """Answers with its left camera's pose from the board."""

    task = "odometry"

    def on_frame(self, left, right):
        super().on_frame(left, right)
        k = np.reshape(left.camera_info.k, (3, 3))
        _, turn, shift = cv2.solvePnP(CORNERS_M, corners_px(left), k, None)
        camera_from_board = np.r_[np.c_[cv2.Rodrigues(turn)[0], shift], [[0, 0, 0, 1]]]
        self.answers.publish(pose_message(left.header, np.linalg.inv(camera_from_board)))
