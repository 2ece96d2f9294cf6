"""The `orb_pose` baseline's node."""

import numpy as np

from reeds_ros.algorithm import AlgorithmNode, Prompt
from reeds_ros.algorithm.messages import pose_message
from reeds_ros.baselines.cameras import camera_of
from reeds_ros.baselines.orb_matcher import declare_matcher
from reeds_ros.baselines.two_views import TwoViews
from reeds_ros.errors import UsageError
from reeds_ros.geometry.lenses import lens_fault


class OrbPose(AlgorithmNode):
    task = "relative_pose"

    def __init__(self, **options: object) -> None:
        super().__init__("orb_pose", **options)
        self._settings = declare_matcher(self)
        self._unmatched = 0
        self._poses = self.create_result_publisher()
        self.create_loaned_subscription("prompt", self.on_prompt, encoding="mono8")

    def on_prompt(self, prompt: Prompt) -> None:
        first, second = prompt.frames[0], prompt.frames[-1]
        camera = camera_of(first)
        if fault := lens_fault(camera):
            raise UsageError(f"{fault}, and the essential matrix needs its intrinsics")
        pose = TwoViews(first.pixels, second.pixels, self._settings).first_from_second(camera)
        self._unmatched += pose is None
        self._poses.publish(pose_message(prompt.header, np.eye(4) if pose is None else pose))

    def on_run_end(self) -> None:
        if self._unmatched:
            self.get_logger().warning(f"too few matches, so no motion, in {self._unmatched} pairs")
