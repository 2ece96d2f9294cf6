"""What every sandbox sees of this machine: its programs and libraries, Python, and this package."""

import os
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from reeds_ros.errors import UsageError

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")
_CPUS = "/sys/devices/system/cpu"
_PREFIX_LISTS = ("AMENT_PREFIX_PATH", "COLCON_PREFIX_PATH")
_PATH_LISTS = ("AMENT_PREFIX_PATH", "CMAKE_PREFIX_PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
_PACKAGE = Path(__file__).parents[1]


@cache
def visible() -> list[Path]:
    """None lies in another."""
    prefixes = (each for name in _PREFIX_LISTS for each in _listed(name))
    paths = [*_SYSTEM, _CPUS, sys.prefix, sys.base_prefix, str(_PACKAGE), *prefixes]
    found = sorted({Path(each) for each in paths if Path(each).exists()})
    return [path for path in found if not any(above in found for above in path.parents)]


def refuse_visible(secrets: Iterable[Path]) -> None:
    for secret in secrets:
        for folder in visible():
            if secret.resolve().is_relative_to(folder.resolve()):
                raise UsageError(f"{secret} lies in {folder}, which submissions can read; move it")


def own_variables() -> dict[str, str]:
    """Nothing of ours but where ROS is installed."""
    variables = {
        "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
    }
    for name in _PATH_LISTS:
        if kept := [p for p in _listed(name) if any(map(Path(p).is_relative_to, visible()))]:
            variables[name] = os.pathsep.join(kept)
    return variables


def _listed(name: str) -> list[str]:
    return [each for each in os.environ.get(name, "").split(os.pathsep) if each.startswith("/")]
