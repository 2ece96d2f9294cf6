import re
import subprocess
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

import reeds_ros

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PACKAGE = ElementTree.parse(ROOT / "package.xml")
ROSDEP_NAMES = {
    "opencv-python-headless": "opencv",
    "pillow": "pil",
    "pyyaml": "yaml",
    "scikit-image": "skimage",
}


def test_the_colcon_route_gets_every_dependency_of_the_pip_route():
    from_pip = (ROOT / "requirements.txt").read_text().splitlines()[1:]
    assert set(from_pip) < set(PROJECT["dependencies"])
    from_rosdep = {each.text for each in PACKAGE.findall("exec_depend")}
    for requirement in set(PROJECT["dependencies"]) - set(from_pip):
        name = re.match(r"[\w-]+", requirement)[0]
        if name.startswith("ros-jazzy-"):
            key = name.removeprefix("ros-jazzy-").replace("-", "_")
        else:
            key = f"python3-{ROSDEP_NAMES.get(name, name)}"
        assert key in from_rosdep | {"rmw_fastrtps_cpp"}  # an installed ROS has its own middleware


def test_there_is_one_version():
    assert PROJECT["version"] == PACKAGE.findtext("version") == reeds_ros.__version__


@pytest.mark.parametrize(
    ("machine", "fix"),
    [
        ("sys.version_info = (3, 9)", "make PYTHON=python3.12"),
        ("platform.machine = lambda: 'aarch64'", "colcon"),
        ("os.environ['CXX'] = 'no-such-compiler'", "apt install g++"),
    ],
)
def test_the_platform_check_names_the_fix(machine, fix):
    script = f"import os, platform, runpy, sys; {machine}; runpy.run_path(sys.argv[1])"
    command = [sys.executable, "-c", script, ROOT / "scripts/check_platform.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)
    assert done.returncode == 1
    assert fix in done.stderr
