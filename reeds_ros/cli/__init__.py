"""The `reeds` command: the only place that prints or exits."""

from reeds_ros.cli.dispatch import main

__all__ = ["main"]
