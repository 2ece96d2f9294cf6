"""The `sgbm` baseline's node."""

from reeds_ros.algorithm import AlgorithmNode, Frame
from reeds_ros.algorithm.messages import image_message
from reeds_ros.baselines.dense_matching import MAX_PIXELS, find_disparity
from reeds_ros.baselines.settings import declare_max_pixels, declare_number
from reeds_ros.errors import UsageError


class Sgbm(AlgorithmNode):
    task = "stereo_disparity"

    def __init__(self, **options: object) -> None:
        super().__init__("sgbm", **options)
        self._max_share = declare_number(
            self, "max_disparity", 0.15, (0.01, 0.5), "as a share of the width"
        )
        self._max_pixels = declare_max_pixels(self, MAX_PIXELS)
        self._disparities = self.create_result_publisher()
        self.create_loaned_subscription(["left", "right"], self.on_pair, encoding="mono8")

    def on_pair(self, left: Frame, right: Frame) -> None:
        if left.pixels.shape != right.pixels.shape:
            raise UsageError("sgbm needs a rectified pair, but the two pictures differ in size")
        found = find_disparity(left.pixels, right.pixels, self._max_share, self._max_pixels)
        self._disparities.publish(image_message(left.header, found))
