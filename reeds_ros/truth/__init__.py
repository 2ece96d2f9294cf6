"""Truth records and their files."""

from reeds_ros.truth.records import BOX, BoxTruth, PoseTruth, Truth

__all__ = ["BOX", "BoxTruth", "PoseTruth", "Truth"]
