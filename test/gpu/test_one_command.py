"""`sh bench/gpu.sh`, from a source tree, with no ROS and only the packages that the docs list."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
# They take gigabytes, and are imported only once a card is found.
FOR_A_CARD = {"torch", "cupy"}


def listed_packages():
    (sentence,) = re.findall(r"It needs a C compiler[^.]*", (ROOT / "docs/gpu.md").read_text())
    return set(re.findall("`(.*?)`", sentence))


def installed_paths(name):
    """What a package and its requirements have at the top of site-packages."""
    package = distribution(name)
    tops = {file.parts[0] for file in package.files} - {"..", "__pycache__"}
    paths = {Path(package.locate_file(top)) for top in tops}
    for needed in map(Requirement, package.requires or ()):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            paths |= installed_paths(needed.name)
    return paths


def python_with_only(names, folder):
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for path in set().union(*map(installed_paths, names)):
        (site / path.name).symlink_to(path)
    return folder / "bin/python"


@pytest.mark.usefixtures("vulkan")
def test_it_counts_uploads_and_names_what_could_not_run(tmp_path):
    for name in ("bench", "reeds_ros"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.so"))
    python = python_with_only(listed_packages() - FOR_A_CARD, tmp_path / "venv")
    variables = os.environ | {"PYTHON": str(python), "PYTHONPATH": "", "CUDA_VISIBLE_DEVICES": ""}
    words = ["sh", tmp_path / "bench/gpu.sh", "--json"]
    done = subprocess.run(
        words, env=variables, capture_output=True, text=True, timeout=300, check=False
    )
    absent = re.findall(r"(?m)^(\w+) did not run: ", done.stderr)
    assert (done.returncode, absent) == (1, ["CUDA", "NVDEC", "NVENC"]), done.stderr
    uploads = [row["value"] for row in json.loads(done.stdout) if "uploads for 8" in row["name"]]
    assert uploads == [1, 1]
