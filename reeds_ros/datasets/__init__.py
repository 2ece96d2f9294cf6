"""Turns public data sets into runs."""

from reeds_ros.datasets.formats import FORMATS

__all__ = ["FORMATS"]
