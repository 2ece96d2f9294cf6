"""The pip route: runs the CMake build against the ROS wheels. colcon uses CMakeLists.txt itself."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

HERE = Path(__file__).resolve().parent
INTERFACES_WITHOUT_WHEELS = ("tf2_msgs", "velodyne_msgs", "vision_msgs")


def cmake_install(source: Path, prefix: Path, *options: str) -> None:
    # Not sys.prefix: an isolated build keeps the ROS wheels elsewhere.
    ros = str(Path(importlib.util.find_spec("rosidl_cmake").origin).parents[4])
    environment = {**os.environ, "AMENT_PREFIX_PATH": ros, "CMAKE_PREFIX_PATH": ros}
    with tempfile.TemporaryDirectory() as build:
        configure = [
            *("-S", source, "-B", build, "-GNinja", "-Wno-dev", *options),
            "-DBUILD_TESTING=OFF",
            "-DCMAKE_C_FLAGS=-O1",
            "-DCMAKE_CXX_FLAGS=-O1",
            "-DPYTHON_INSTALL_DIR=py",
            f"-DCMAKE_INSTALL_PREFIX={prefix}",
            f"-DPython3_EXECUTABLE={sys.executable}",
        ]
        for arguments in (configure, ["--build", build, "--target", "install"]):
            subprocess.run(["cmake", *arguments], env=environment, check=True)


class BuildWithCMake(build_ext):
    def run(self) -> None:
        stage = Path(self.build_temp).resolve() / "stage"
        shutil.rmtree(stage, ignore_errors=True)
        cmake_install(HERE, stage, "-DREEDS_WHEEL=ON")
        for package in INTERFACES_WITHOUT_WHEELS:
            cmake_install(HERE / "interfaces", stage, f"-DPACKAGE={package}")
        self.place_python(stage / "py")
        shutil.rmtree(stage / "py")
        # The libraries and the ament index go under the environment's prefix, as the wheels' do.
        self.distribution.data_files[:] = [
            (str(file.parent.relative_to(stage)), [str(file)])
            for file in stage.rglob("*")
            if file.is_file()
        ]
        if self.editable_mode:  # where setuptools would skip them
            self.run_command("install_data")

    def place_python(self, generated: Path) -> None:
        (generated / "reeds_ros/__init__.py").unlink()  # rosidl's empty one must not replace ours
        ours = others = Path(self.build_lib)
        if self.editable_mode:
            ours, others = HERE, Path(self.get_finalized_command("install").install_lib)
        for package in ("reeds_ros", *INTERFACES_WITHOUT_WHEELS):
            shutil.copytree(
                generated / package,
                (ours if package == "reeds_ros" else others) / package,
                dirs_exist_ok=True,
                ignore=shutil.ignore_patterns("*.c", "__pycache__"),
            )

    def get_outputs(self) -> list[str]:
        return []

    def get_output_mapping(self) -> dict[str, str]:
        return {}


setup(
    # Placeholders: they make setuptools run build_ext and install_data, and tag the wheel.
    ext_modules=[Extension("reeds_ros._cmake", [])],
    data_files=[("share/reeds_ros", ["package.xml"])],
    cmdclass={"build_ext": BuildWithCMake},
)
