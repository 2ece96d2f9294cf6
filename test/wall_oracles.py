"""Algorithms that know wall_scene.py. They use the preset's camera info, and never its crop.

So that one process serves for all three, each is right at the native rate, worse at 20 Hz and
silent at 10 Hz.
"""

import numpy as np
import wall_scene as wall

from reeds_ros.algorithm import AlgorithmNode
from reeds_ros.algorithm.messages import Box2D, boxes_2d_message, cloud_message, pose_message


class _Oracle(AlgorithmNode):
    def __init__(self, **options):
        super().__init__("oracle", **options)
        self._answers = self.create_result_publisher()
        self.create_loaned_subscription("prompt", self.on_prompt, encoding="mono8")

    def on_prompt(self, prompt):
        self.is_worse = str(self.preset).endswith("@20")
        self.k = np.reshape(prompt.frames[0].camera_info.k, (3, 3))
        numbers = [wall.number_of(frame.pixels) for frame in prompt.frames]
        if not str(self.preset).endswith("@10"):
            self._answers.publish(self.answer(prompt, *numbers), prompt=prompt)

    def box(self, name):
        """The worse answer misses the buoy."""
        class_id, corners = wall.OBJECTS[name]
        shift = 0.05 if self.is_worse and name == "buoy" else 0.0
        moved = np.add(corners, (shift, 0, shift, 0))
        return Box2D(wall.box_px(self.k, moved), wall.CLASSES[class_id])


class Vocabulary(_Oracle):
    task = "open_vocabulary_detection"

    def answer(self, prompt, number):
        boxes = map(self.box, wall.OBJECTS)
        return boxes_2d_message(prompt.header, [b for b in boxes if b.label in prompt.labels])


class Grounding(_Oracle):
    task = "grounding"

    def answer(self, prompt, number):
        text = prompt.text.replace("largest", "rightmost")
        return boxes_2d_message(prompt.header, [self.box(n) for n in wall.OBJECTS if n in text])


class Vqa(Grounding):
    task = "vqa"


class Depth(_Oracle):
    task = "sparse_depth"

    def answer(self, prompt, number):
        """The worse answer is further from the truth than zero is."""
        depths_m = wall.on_wall(number, self.k, prompt.pixels_px)[:, 2] * (1 + 2 * self.is_worse)
        u, v = prompt.pixels_px.T
        return cloud_message(prompt.header, {"u": u, "v": v, "depth": depths_m})


class Pose(_Oracle):
    task = "relative_pose"

    def answer(self, prompt, first, second):
        pair = (second, first) if self.is_worse else (first, second)
        return pose_message(prompt.header, wall.first_from_second(*pair))


class Matches(_Oracle):
    task = "keypoint_matching"

    def answer(self, prompt, first, second):
        ends_px = wall.seen_later(first, second, self.k, prompt.pixels_px)
        ends_px[::2, 0] += 4 * self.is_worse
        columns = np.c_[prompt.pixels_px, ends_px].T
        return cloud_message(
            prompt.header, dict(zip(("u0", "v0", "u1", "v1"), columns, strict=True))
        )
