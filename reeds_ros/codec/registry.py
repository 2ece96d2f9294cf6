"""The codecs by name. A new one is added to CODECS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from reeds_ros.codec.bitplane import BitplaneDecoder, BitplaneEncoder
from reeds_ros.codec.ffmpeg import Ffv1Encoder, HevcEncoder, PictureDecoder
from reeds_ros.codec.frame_format import FrameFormat
from reeds_ros.codec.interface import Decoder, Encoder
from reeds_ros.codec.nvenc import NvencEncoder
from reeds_ros.errors import CodecError, suggest


@dataclass(frozen=True)
class Codec:
    """`independent` says that every frame is a key frame, whatever interval is asked for."""

    max_bit_depth: int
    independent: bool
    encoder: Callable[[FrameFormat, int], Encoder]
    decoder: Callable[[FrameFormat, bytes], Decoder]


CODECS: Mapping[str, Codec] = {
    "bitplane": Codec(
        max_bit_depth=16,
        independent=True,
        encoder=lambda frame_format, _: BitplaneEncoder(frame_format),
        decoder=lambda frame_format, _: BitplaneDecoder(frame_format),
    ),
    "hevc": Codec(
        max_bit_depth=10,
        independent=False,
        encoder=HevcEncoder,
        decoder=lambda frame_format, config: PictureDecoder("hevc", frame_format, config),
    ),
    "ffv1": Codec(
        max_bit_depth=16,
        independent=True,
        encoder=lambda frame_format, _: Ffv1Encoder(frame_format),
        decoder=lambda frame_format, config: PictureDecoder("ffv1", frame_format, config),
    ),
}


def create_encoder(
    name: str, frame_format: FrameFormat, *, key_interval: int = 1, nvenc: bool = False
) -> Encoder:
    """An encoder that makes at least every `key_interval`th frame a key frame."""
    if key_interval < 1:
        raise CodecError(f"the key frame interval is {key_interval}, but must be at least 1")
    codec = _find(name, frame_format)
    if not nvenc:
        return codec.encoder(frame_format, key_interval)
    if name != "hevc":
        raise CodecError(f"NVENC writes hevc, not {name}")
    (encoder := NvencEncoder(frame_format)).open()
    return encoder


def create_decoder(name: str, frame_format: FrameFormat, config: bytes) -> Decoder:
    """A decoder that starts at a key frame. `config` is that of the key frame's packet."""
    return _find(name, frame_format).decoder(frame_format, config)


def _find(name: str, frame_format: FrameFormat) -> Codec:
    if name not in CODECS:
        raise CodecError(f"there is no codec {name!r}; {suggest(name, CODECS)}")
    if frame_format.layout == "rgb":
        raise CodecError(f"{name} holds mono and Bayer frames, not RGB")
    codec, bit_depth = CODECS[name], frame_format.bit_depth
    if bit_depth > codec.max_bit_depth:
        others = " or ".join(key for key in CODECS if CODECS[key].max_bit_depth >= bit_depth)
        raise CodecError(
            f"{name} holds up to {codec.max_bit_depth} bits a sample, not {bit_depth}; use {others}"
        )
    return codec
