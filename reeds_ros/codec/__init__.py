"""Lossless frame codecs."""

from reeds_ros.codec.frame_format import FrameFormat
from reeds_ros.codec.interface import Decoder, Encoder, Packet
from reeds_ros.codec.registry import CODECS, create_decoder, create_encoder

__all__ = [
    "CODECS",
    "Decoder",
    "Encoder",
    "FrameFormat",
    "Packet",
    "create_decoder",
    "create_encoder",
]
