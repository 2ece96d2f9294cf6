"""The machine that the costs were measured on."""

import os
import platform
import subprocess
from collections.abc import Mapping
from pathlib import Path

_GPU_QUERY = ("nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader,nounits")
_GPU_TIMEOUT_S = 10


def system() -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "cpu": next(models, platform.machine()),
        "cores": len(os.sched_getaffinity(0)),
        "memory_mb": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e6),
        **_gpus(),
        "os": platform.platform(),
        "python": platform.python_version(),
    }


def hardware_of(system: Mapping[str, object]) -> str:
    """Times compare only where this is equal."""
    gpus = f", {system['gpus']} x {system['gpu']}" if system["gpu"] else ""
    return f"{system['cpu']}, {system['cores']} cores{gpus}"


def _gpus() -> dict[str, object]:
    """The name and memory are the first one's. Most machines have no NVIDIA driver to ask."""
    try:
        lines = subprocess.check_output(
            _GPU_QUERY, stderr=subprocess.DEVNULL, text=True, timeout=_GPU_TIMEOUT_S
        ).splitlines()
    except (OSError, subprocess.SubprocessError):
        lines = []
    name, _, mebibytes = next(iter(lines), "").rpartition(", ")
    return {
        "gpu": name or None,
        "gpus": len(lines),
        "gpu_memory_mb": round(int(mebibytes) * 2**20 / 1e6) if mebibytes.isdecimal() else None,
    }
