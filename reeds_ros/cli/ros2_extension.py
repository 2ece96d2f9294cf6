"""`ros2 reeds`. Only ros2cli imports this."""

import argparse
import os
from pathlib import Path
from typing import NoReturn

from ament_index_python import PackageNotFoundError, get_package_prefix
from ros2cli.command import CommandExtension


class ReedsCommand(CommandExtension):  # type: ignore[misc]
    """Record a boat's sensors, and benchmark perception algorithms on the recordings."""

    def add_arguments(self, parser: argparse.ArgumentParser, cli_name: str) -> None:
        parser.prefix_chars = "\0"  # so that --help and --version are for `reeds` too
        parser.add_argument("words", nargs=argparse.REMAINDER)

    def main(self, *, parser: argparse.ArgumentParser, args: argparse.Namespace) -> NoReturn:
        # `ros2` runs on the system's Python, which lacks the libraries of a virtual environment.
        try:
            reeds = Path(get_package_prefix("reeds_ros"), "bin", "reeds")
        except (PackageNotFoundError, OSError):
            raise RuntimeError(
                "reeds_ros is not on AMENT_PREFIX_PATH: source its workspace, or add the folder "
                "of its virtual environment"
            ) from None
        os.execv(reeds, [reeds, *args.words])
