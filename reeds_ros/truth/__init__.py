"""Truth records and their files."""

from reeds_ros.truth.records import BOX, BoxTruth, PoseTruth, Truth
from reeds_ros.truth.store import read_truth, write_truth

__all__ = ["BOX", "BoxTruth", "PoseTruth", "Truth", "read_truth", "write_truth"]
