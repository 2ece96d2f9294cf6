"""What one instance of an unmodified node is started with: its words, files and environment."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from reeds_ros.geometry import Camera
from reeds_ros.lending.confinement import thread_limits
from reeds_ros.log.documents import read_text
from reeds_ros.replay.programs.command import filled_words, own_environment
from reeds_ros.replay.programs.description import UnmodifiedNode
from reeds_ros.replay.programs.placeholders import camera_value, fill


def prepare_words(
    node: UnmodifiedNode,
    parameters: Mapping[str, object],
    cameras: Mapping[str, Camera],
    rate_hz: float,
    folder: Path,
) -> list[str]:
    """Writes the files that the words name into `folder`."""
    (scratch := folder / "scratch").mkdir()
    filled = {
        name: folder / "templates" / name / Path(path).name for name, path in node.templates.items()
    }
    ours = {"rate": float(rate_hz), "fps": max(1, round(rate_hz)), "python": sys.executable}
    values = {**node.parameters, **parameters, **filled, **ours, "scratch": scratch}
    for name in sorted(node.placeholders() - values.keys()):
        values[name] = camera_value(name, cameras, folder)
    for name, path in filled.items():
        path.parent.mkdir(parents=True)
        path.write_text(fill(read_text(Path(node.templates[name])), values), encoding="utf-8")
    return filled_words(node.command, values)


def prepare_environment(cores: int, folder: Path) -> dict[str, str]:
    """All that the node prints is to reach its algorithm's log, and at once."""
    logging = {
        "ROS_LOG_DIR": str(folder / "log"),
        "OVERRIDE_LAUNCH_PROCESS_OUTPUT": "screen",
        "PYTHONUNBUFFERED": "1",
    }
    return {**own_environment(os.environ), **thread_limits(cores), **logging}
