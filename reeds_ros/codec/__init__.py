"""Lossless frame codecs."""

from reeds_ros.codec.frame_format import FrameFormat

__all__ = ["FrameFormat"]
