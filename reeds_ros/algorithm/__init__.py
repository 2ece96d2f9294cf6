"""The author's API: write an algorithm as a subclass of AlgorithmNode."""

from reeds_ros.algorithm.loans import Cloud, Frame, Turn
from reeds_ros.algorithm.node import AlgorithmNode
from reeds_ros.algorithm.outputs import ResultPublisher
from reeds_ros.algorithm.prompts import Prompt
from reeds_ros.algorithm.running import main
from reeds_ros.presets import Preset

__all__ = ["AlgorithmNode", "Cloud", "Frame", "Preset", "Prompt", "ResultPublisher", "Turn", "main"]
