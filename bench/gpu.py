"""Every check and benchmark that needs a GPU. It needs no ROS: `sh bench/gpu.sh` builds the rest.

Eight PyTorch borrowers against eight that each upload for themselves; the same through Vulkan; and
NVDEC against software HEVC. A part that cannot run says why, and the others go on.
"""

import sys
from collections.abc import Iterator

import gpu_rounds
import gpu_video
from figures import Figure, report

from reeds_ros.errors import ReedsError

faults: list[str] = []


def measure(seed: int) -> Iterator[Figure]:
    for name, figures in (
        ("Vulkan", gpu_rounds.figures("vulkan", seed)),
        ("CUDA", gpu_rounds.figures("cuda", seed, at_least=4)),
        ("NVDEC", gpu_video.decoding(seed)),
        ("NVENC", gpu_video.encoding(seed)),
    ):
        try:
            yield from figures
        except ReedsError as error:
            faults.append(f"{name} did not run: {error}")


if __name__ == "__main__":
    report(__doc__, measure)
    sys.exit("\n".join(faults) or 0)
