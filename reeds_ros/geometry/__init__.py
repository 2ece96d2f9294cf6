"""Poses and cameras."""

from reeds_ros.geometry.camera import Camera
from reeds_ros.geometry.trajectory import Trajectory

__all__ = ["Camera", "Trajectory"]
