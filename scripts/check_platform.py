"""Says what this machine lacks for the pip route, and how to fix it. Runs on any Python 3."""

import importlib.util
import os
import platform
import shutil
import sys
import sysconfig
from pathlib import Path


def faults() -> "list[str]":
    system, machine = platform.system(), platform.machine()
    if (system, machine) != ("Linux", "x86_64"):
        return [
            f"The ROS 2 wheels are built for x86-64 Linux, and this is {machine} {system}. "
            "Use such a machine or container, or build with colcon (docs/install.md)."
        ]
    if sys.version_info[:2] not in ((3, 11), (3, 12)):
        return [
            f"This is Python {platform.python_version()}, and the ROS 2 wheels need 3.11 or 3.12. "
            "Install one, and name it: make PYTHON=python3.12 ..."
        ]
    python = f"python3.{sys.version_info[1]}"
    compilers = (os.environ.get("CC", "cc"), os.environ.get("CXX", "c++"))
    needs = (
        ("Python's venv module", f"{python}-venv", importlib.util.find_spec("ensurepip")),
        ("Python.h", f"{python}-dev", Path(sysconfig.get_path("include"), "Python.h").exists()),
        ("A C or C++ compiler", "g++", all(shutil.which(each.split()[-1]) for each in compilers)),
    )
    return [
        f"{what} is missing. On Debian or Ubuntu: sudo apt install {package}"
        for what, package, found in needs
        if not found
    ]


sys.exit("\n".join(faults()) or None)
