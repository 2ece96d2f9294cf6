"""Presets: their names, their crops, their pixels and their ticks."""

from reeds_ros.presets.crop import Crop
from reeds_ros.presets.preset import SOURCE, STANDARD_PRESETS, Preset

__all__ = ["SOURCE", "STANDARD_PRESETS", "Crop", "Preset"]
