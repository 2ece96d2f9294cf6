"""The author's API: write an algorithm as a subclass of AlgorithmNode."""

from reeds_ros.algorithm.loans import Cloud, Frame, Turn
from reeds_ros.algorithm.node import AlgorithmNode
from reeds_ros.algorithm.outputs import ResultPublisher
from reeds_ros.algorithm.prompts import Prompt
from reeds_ros.algorithm.running import main
from reeds_ros.gpu.borrowing import VulkanPixels
from reeds_ros.gpu.dlpack import DevicePixels
from reeds_ros.gpu.vulkan_gpu import VulkanGpu, vulkan_gpu
from reeds_ros.presets import Preset

__all__ = [
    "AlgorithmNode",
    "Cloud",
    "DevicePixels",
    "Frame",
    "Preset",
    "Prompt",
    "ResultPublisher",
    "Turn",
    "VulkanGpu",
    "VulkanPixels",
    "main",
    "vulkan_gpu",
]
