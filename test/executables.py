"""Starts the installed executables as `ros2 run` would find them, and the real `ros2` if any."""

import subprocess
import sys
from pathlib import Path

from boats import PATIENCE_S, Running

FOLDER = Path(sys.prefix, "lib", "reeds_ros")


def command(name, *words, **parameters):
    pairs = [word for key, value in parameters.items() for word in ("-p", f"{key}:={value}")]
    return [FOLDER / name, *map(str, words), "--ros-args", *pairs]


def finished(words, **options):
    return subprocess.run(
        words, capture_output=True, text=True, timeout=2 * PATIENCE_S, check=False, **options
    )


class Started(Running):
    """Any command in the background."""

    def __init__(self, log, words, **options):
        self._log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
            )

    def wait(self):
        return self.process.wait(2 * PATIENCE_S)
