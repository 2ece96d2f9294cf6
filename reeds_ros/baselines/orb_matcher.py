"""The `orb_matcher` baseline's node."""

from reeds_ros.algorithm import AlgorithmNode, Prompt
from reeds_ros.algorithm.messages import cloud_message
from reeds_ros.baselines.settings import declare_max_pixels, declare_number
from reeds_ros.baselines.two_views import MatcherSettings, TwoViews


def declare_matcher(node: AlgorithmNode) -> MatcherSettings:
    default = MatcherSettings()
    return MatcherSettings(
        declare_number(node, "max_features", default.max_features, (50, 20_000), "in each frame"),
        declare_max_pixels(node, default.max_pixels),
    )


class OrbMatcher(AlgorithmNode):
    task = "keypoint_matching"

    def __init__(self, **options: object) -> None:
        super().__init__("orb_matcher", **options)
        self._settings = declare_matcher(self)
        self._matches = self.create_result_publisher()
        self.create_loaned_subscription("prompt", self.on_prompt, encoding="mono8")

    def on_prompt(self, prompt: Prompt) -> None:
        views = TwoViews(prompt.frames[0].pixels, prompt.frames[-1].pixels, self._settings)
        columns = zip(("u0", "v0", "u1", "v1"), views.matches_px(prompt.pixels_px).T, strict=True)
        self._matches.publish(cloud_message(prompt.header, dict(columns)))
