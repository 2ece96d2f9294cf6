"""As monocular depth, but an algorithm may use earlier frames, and its changes are scored too."""

from typing import ClassVar

from reeds_ros.scoring.metrics.depth_errors import Limits, change_errors, depth_errors, rpx_errors
from reeds_ros.scoring.per_frame import row_of
from reeds_ros.scoring.per_map import Map
from reeds_ros.scoring.scorers.monocular_depth import MonocularDepthScorer

_RPX_RANGE_M = (0.3, 5.0)


class VideoDepthScorer(MonocularDepthScorer):
    METRICS = (*MonocularDepthScorer.METRICS, "tgm_m", "tgse_m2")
    ROW = row_of(*METRICS, *MonocularDepthScorer.OTHER_COLUMNS)
    HEADLINE: ClassVar = {"absrel": "AbsRel", "rmse_m": "RMSE (m)", "tgm_m": "TGM (m)"}
    IS_VIDEO = True

    @classmethod
    def errors(cls, pixels: list[Map], limits: Limits) -> dict[str, float]:
        given_m, true_m, *before = pixels
        errors = depth_errors(given_m, true_m, limits) | rpx_errors(given_m, true_m, _RPX_RANGE_M)
        if before:
            errors |= change_errors(given_m, true_m, before[0], before[1], limits)
        return errors


SCORER = VideoDepthScorer
