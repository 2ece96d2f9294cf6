"""The bands of range by which boxes are scored apart, in pictures and in space."""

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import UsageError
from reeds_ros.tasks.options import Option, Options

BANDS = ("near", "mid", "far")
BAND_OPTIONS = {
    "near_range_m": Option(50.0, "where the near range ends"),
    "far_range_m": Option(150.0, "where the far range starts"),
}


def check_bands(options: Options) -> None:
    if float(options["near_range_m"]) > float(options["far_range_m"]):
        raise UsageError("near_range_m cannot be more than far_range_m")


def bands_of(ranges_m: NDArray[np.float64], options: Options) -> NDArray[np.intp]:
    """Indexes into BANDS."""
    return np.digitize(ranges_m, [float(options[key]) for key in BAND_OPTIONS])
