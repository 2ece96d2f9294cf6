"""Truth and calibration on simulated runs. Each part can also be run alone."""

from collections.abc import Iterator

import calibration_lenses
import calibration_maps
import calibration_mounts
import calibration_poses
from figures import Figure, report


def measure(seed: int) -> Iterator[Figure]:
    for part in (calibration_poses, calibration_maps, calibration_lenses, calibration_mounts):
        yield from part.measure(seed)


if __name__ == "__main__":
    report(__doc__, measure)
