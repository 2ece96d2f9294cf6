"""Eight processes that borrow each frame through Vulkan, against eight that each upload it.

It runs on any Vulkan driver, and needs no ROS. The first frames are checked to the bit.
"""

from functools import partial

from figures import report
from gpu_rounds import figures

if __name__ == "__main__":
    report(__doc__, partial(figures, "vulkan"))
