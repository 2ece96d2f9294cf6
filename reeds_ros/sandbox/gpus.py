"""Which NVIDIA GPU a sandbox gets, and the files through which it reaches that one alone."""

import os
from pathlib import Path

from reeds_ros.errors import ReedsError

_DRIVER = Path("/proc/driver/nvidia/gpus")
_DEVICES = Path("/dev")
_SHARED = ("nvidiactl", "nvidia-uvm")
# Where distributions other than Debian keep the Vulkan driver's description.
DESCRIPTIONS = Path("/etc/vulkan")


def assigned_devices(turn: int) -> dict[str, Path]:
    """By their paths inside. Raises ReedsError.

    The GPUs that CUDA_VISIBLE_DEVICES leaves us, as Ray sets it, take turns.
    """
    gpus = [_facts(path) for path in sorted(_DRIVER.glob("*/information"))]
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = {name.strip() for name in listed.split(",")}
        gpus = [gpu for index, gpu in enumerate(gpus) if names & {str(index), gpu["GPU UUID"]}]
    if not gpus:
        raise ReedsError("it asks for a GPU, and this machine has no NVIDIA GPU to give it")
    gpu = gpus[turn % len(gpus)]
    devices = {f"/dev/{n}": _DEVICES / n for n in (f"nvidia{gpu['Device Minor']}", *_SHARED)}
    if missing := [path for path in devices.values() if not path.exists()]:
        raise ReedsError(f"it asks for a GPU, and {missing[0]} is missing; run nvidia-modprobe -u")
    return devices


def _facts(path: Path) -> dict[str, str]:
    pairs = (line.partition(":") for line in path.read_text(encoding="utf-8").splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}
