"""The whole system at full size. Each part is also a program of its own, such as scale_many.py."""

from collections.abc import Iterator

import record
import scale_bags
import scale_bayer
import scale_handover
import scale_long
import scale_many
from figures import Figure, report


def measure(seed: int) -> Iterator[Figure]:
    for part in (scale_many, scale_bayer, scale_handover, record, scale_bags, scale_long):
        yield from part.measure(seed)


if __name__ == "__main__":
    report(__doc__, measure)
