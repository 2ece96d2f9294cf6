"""The `constant_velocity` baseline's node: a vessel keeps its last course and speed."""

import numpy as np

from reeds_ros.algorithm import AlgorithmNode, Prompt
from reeds_ros.algorithm.messages import path_message
from reeds_ros.baselines.settings import declare_number


class ConstantVelocity(AlgorithmNode):
    task = "forecasting"

    def __init__(self, **options: object) -> None:
        super().__init__("constant_velocity", **options)
        self._window_s = declare_number(
            self, "window_s", 0.0, (0, 3600), "the past that gives the velocity; 0 is its last step"
        )
        self._paths = self.create_result_publisher()
        self.create_loaned_subscription("prompt", self.on_prompt)

    def on_prompt(self, prompt: Prompt) -> None:
        past_s, past_m = prompt.past_s, prompt.past_m
        if not len(past_s):
            return
        start = int(np.searchsorted(past_s, past_s[-1] - self._window_s - 1e-6))
        start = max(min(start, len(past_s) - 2), 0)
        velocity_m_s = (past_m[-1] - past_m[start]) / ((past_s[-1] - past_s[start]) or 1.0)
        path_m = past_m[-1] + np.outer(prompt.ahead_s - past_s[-1], velocity_m_s)
        self._paths.publish(path_message(prompt.header, prompt.ahead_s, path_m), prompt=prompt)
