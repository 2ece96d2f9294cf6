"""Algorithms that know a made-up scene, and work out its maps from their own camera info."""

import numpy as np

from reeds_ros.algorithm import AlgorithmNode
from reeds_ros.algorithm.messages import image_message

BASELINE_M = 0.5
DRIFT_M_S = np.array([3.0, -2.0])


def depth_m(k, size, time_s):
    """A tilted wall that recedes."""
    x = (np.arange(size[0]) - k[2]) / k[0]
    y = (np.arange(size[1])[:, np.newaxis] - k[5]) / k[4]
    return np.float32((4 + time_s) / (1 + 0.9 * x + 1.3 * y))


def disparity_px(k, size, time_s):
    return np.float32(k[0] * BASELINE_M / depth_m(k, size, time_s))


def flow_px(k, size, time_s, before_s):
    shift_m = DRIFT_M_S * (time_s - before_s)
    return np.float32(k[0] * shift_m / depth_m(k, size, before_s)[..., np.newaxis])


class _Knowing(AlgorithmNode):
    """Its presets' sizes say how it answers, so that one process gives all three ways."""

    role = "camera"

    def __init__(self, **options):
        super().__init__("knowing", **options)
        self.answers = self.create_result_publisher()
        self.before_s = 0.0
        self.create_loaned_subscription(self.role, self.on_frame)

    def on_frame(self, frame):
        time_s, info = frame.header.stamp.nanosec / 1e9, frame.camera_info
        values = self.truth(info.k, (info.width, info.height), time_s)
        self.before_s = time_s
        if factor := {32: 1.0, 30: 1.5, 28: None}[info.height]:
            self.answers.publish(image_message(frame.header, self.spoilt(values, factor)))

    def spoilt(self, values, factor):
        return values * np.float32(factor)


class Depth(_Knowing):
    task = "monocular_depth"
    truth = staticmethod(depth_m)


class InverseVideoDepth(_Knowing):
    task = "video_depth"
    declared = {"depth": "inverse"}  # noqa: RUF012
    truth = staticmethod(depth_m)

    def spoilt(self, values, factor):
        return 70 / values ** np.float32(factor) + 3


class Disparity(_Knowing):
    task = "stereo_disparity"
    role = "left"
    truth = staticmethod(disparity_px)


class Flow(_Knowing):
    task = "optical_flow"

    def truth(self, k, size, time_s):
        return flow_px(k, size, time_s, self.before_s)
