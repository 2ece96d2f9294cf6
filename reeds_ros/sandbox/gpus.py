"""Which NVIDIA GPU a sandbox gets, and the files through which it reaches that one alone."""

import os
from pathlib import Path
from typing import NamedTuple

from reeds_ros.errors import ReedsError

_DRIVER = Path("/proc/driver/nvidia/gpus")
_DEVICES = Path("/dev")
_UUID = "GPU UUID"
_SHARED = ("nvidiactl", "nvidia-uvm")
# Where distributions other than Debian keep the Vulkan driver's description.
DESCRIPTIONS = Path("/etc/vulkan")


class AssignedGpu(NamedTuple):
    """`uuid` is in hexadecimal, as Vulkan and CUDA have it. `devices` are by their paths inside."""

    uuid: str
    devices: dict[str, Path]


def assigned_gpu(turn: int) -> AssignedGpu:
    """The GPUs that CUDA_VISIBLE_DEVICES leaves us, as Ray sets it, take turns.

    Raises ReedsError.
    """
    gpus = [_facts(path) for path in sorted(_DRIVER.glob("*/information"))]
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = [name.strip() for name in listed.split(",")]
        starts = tuple(name for name in names if name.startswith("GPU-"))  # a UUID may be cut short
        gpus = [g for n, g in enumerate(gpus) if str(n) in names or g[_UUID].startswith(starts)]
    if not gpus:
        raise ReedsError("it asks for a GPU, and this machine has no NVIDIA GPU to give it")
    gpu = gpus[turn % len(gpus)]
    files = f"nvidia{gpu['Device Minor']}", *_SHARED
    devices = {f"/dev/{name}": _DEVICES / name for name in files}
    if missing := [path for path in devices.values() if not path.exists()]:
        raise ReedsError(f"it asks for a GPU, and {missing[0]} is missing; run nvidia-modprobe -u")
    return AssignedGpu(gpu[_UUID].removeprefix("GPU-").replace("-", ""), devices)


def _facts(path: Path) -> dict[str, str]:
    pairs = (line.partition(":") for line in path.read_text(encoding="utf-8").splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}
