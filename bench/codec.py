"""Times the frame codecs on one core and compares their sizes, with ffvhuff as the peer.

ffvhuff (pred=median) has no 10- or 14-bit grey format, so it gets each frame in two forms: as
16-bit grey, and cut into the three planes of a 4:2:2 picture of the true depth, with no sample
added. The targets are held against whichever form is faster, and whichever is smaller. A Bayer
frame is first sorted into a quarter for each colour, so that ffvhuff predicts within a colour.
None of this, nor any copy, counts in its time.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
import zstandard
from figures import Figure, report

from reeds_ros.codec import CODECS, FrameFormat, create_decoder, create_encoder
from reeds_ros.codec.bitplane import BitplaneDecoder, BitplaneEncoder
from reeds_ros.sensors import packed10

IMAGES = Path(__file__).resolve().parents[2] / "shared" / "data" / "evaluation" / "codec"
REAL = {
    "canon_rggb14_1734x1156.png": (14, "rggb"),
    "nikon_rggb14_768x512.png": (14, "rggb"),
    "outdoor1_grbg8_2592x1536.png": (8, "grbg"),
    "kodim06.png": (8, "mono"),
    "kodim16.png": (8, "mono"),
}
CAMERA = FrameFormat(3208, 2200, 10)
FRAMES = 8  # 113 MB in turn, more than a processor's caches hold
ROUNDS = 5
FULL_WELL_E, READ_NOISE_E = 10_000, 3
PEER_FORMS = ("grey", "4:2:2")
SPEED_TARGET, SIZE_TARGET = 15, 1.15


def scene(rng: np.random.Generator) -> tuple[str, np.ndarray]:
    """What the picture is, and its brightness from 0 to 1 at the camera's size."""
    size = (CAMERA.width, CAMERA.height)
    if IMAGES.is_dir():
        grey = cv2.imread(str(IMAGES / "kodim16.png"), cv2.IMREAD_GRAYSCALE) / np.float32(255)
        return "photograph", cv2.resize(grey, size, interpolation=cv2.INTER_CUBIC)
    octaves = (rng.standard_normal((2 << i, 3 << i), np.float32) * 0.7**i for i in range(9))
    clouds = sum(cv2.resize(octave, size, interpolation=cv2.INTER_CUBIC) for octave in octaves)
    return "synthetic picture", 0.45 + 0.12 * clouds


def expose(brightness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """10-bit samples with shot noise and read noise."""
    electrons = brightness.clip(0, 1) ** 2.2 * FULL_WELL_E
    noise = np.sqrt(electrons + READ_NOISE_E**2) * rng.standard_normal(electrons.shape, np.float32)
    return np.rint((electrons + noise) * (1023 / FULL_WELL_E)).clip(0, 1023).astype(np.uint16)


@dataclass
class Ffvhuff:
    """The peer, ready to code `frames`. `adaptive` fits its Huffman tables to the pictures."""

    frames: Sequence[np.ndarray]
    frame_format: FrameFormat
    form: str
    adaptive: bool = False

    def __post_init__(self) -> None:
        self.pictures = [self._picture(frame) for frame in self.frames]
        self.encoder = av.CodecContext.create("ffvhuff", "w")
        self.decoder = av.CodecContext.create("ffvhuff", "r")
        for context in (self.encoder, self.decoder):
            context.width, context.height = self.pictures[0].width, self.pictures[0].height
            context.thread_count = 1
        self.encoder.pix_fmt = self.pictures[0].format.name
        self.encoder.options = {"pred": "median", "context": str(int(self.adaptive))}
        self.encoder.open()
        self.decoder.extradata = self.encoder.extradata
        self.decoder.bits_per_coded_sample = self.encoder.bits_per_coded_sample
        if self.adaptive:
            self.encode(0)  # its tables are learnt from the frames before
        self.packets = [self.encode(index) for index in range(len(self.frames))]
        self.size = np.mean([packet.size for packet in self.packets])
        if not all(map(np.array_equal, self._planes(self.decode(0)), self._cut(self.frames[0]))):
            raise SystemExit("ffvhuff changed the samples")

    def encode(self, index: int) -> av.Packet:
        return self.encoder.encode(self.pictures[index])[0]

    def decode(self, index: int) -> av.VideoFrame:
        return self.decoder.decode(self.packets[index])[0]

    def _cut(self, frame: np.ndarray) -> list[np.ndarray]:
        if self.frame_format.is_bayer:
            frame = np.block([[frame[y::2, x::2] for x in (0, 1)] for y in (0, 1)])
        if self.form == "grey":
            return [frame]
        top, bottom = np.vsplit(frame, 2)
        return [top, *np.hsplit(bottom, 2)]

    def _planes(self, picture: av.VideoFrame) -> list[np.ndarray]:
        dtype = self.frames[0].dtype
        return [np.frombuffer(p, dtype).reshape(p.height, -1)[:, : p.width] for p in picture.planes]

    def _picture(self, frame: np.ndarray) -> av.VideoFrame:
        depth, parts = self.frame_format.bit_depth, self._cut(frame)
        if self.form == "grey":
            name = "gray" if depth == 8 else "gray16le"
        else:
            name = "yuv422p" if depth == 8 else f"yuv422p{depth}le"
        picture = av.VideoFrame(parts[0].shape[1], parts[0].shape[0], name)
        for plane, part in zip(self._planes(picture), parts, strict=True):
            plane[:] = part
        return picture


def mean_ms(work: Callable[[int], object], count: int) -> float:
    start = time.process_time()
    for index in range(count):
        work(index)
    return (time.process_time() - start) / count * 1000


def bitplane_jobs(frames: Sequence[np.ndarray], avx2: bool | None) -> dict[str, Callable]:
    encoder, decoder = BitplaneEncoder(CAMERA, avx2=avx2), BitplaneDecoder(CAMERA, avx2=avx2)
    packed = [packed10.pack(frame) for frame in frames]
    packets = [bytes(encoder.encode(frame).data) for frame in frames]
    wide = [np.empty(CAMERA.shape, np.uint16) for _ in frames]
    narrow = [np.empty(CAMERA.shape, np.uint8) for _ in frames]
    for index, frame in enumerate(frames):
        decoder.decode(encoder.encode_packed10(packed[index]).data, wide[index])
        decoder.decode(packets[index], narrow[index])
        if (wide[index] != frame << 6).any() or (narrow[index] != frame >> 2).any():
            raise SystemExit("bitplane changed the samples")
    return {
        "encode from uint16": lambda index: encoder.encode(frames[index]),
        "encode from packed 10-bit": lambda index: encoder.encode_packed10(packed[index]),
        "decode to uint16": lambda index: decoder.decode(packets[index], wide[index]),
        "decode to uint8": lambda index: decoder.decode(packets[index], narrow[index]),
    }


def speeds(frames: Sequence[np.ndarray]) -> Iterator[Figure]:
    ours = bitplane_jobs(frames, avx2=None)
    jobs = {f"bitplane {name}": job for name, job in ours.items()}
    for form in PEER_FORMS:
        peer = Ffvhuff(frames, CAMERA, form)
        jobs |= {f"ffvhuff encode, {form}": peer.encode, f"ffvhuff decode, {form}": peer.decode}
    spare = np.empty_like(frames[0])
    jobs["for scale: only reading a uint16 frame"] = lambda index: frames[index].max()
    jobs["for scale: copying a uint16 frame"] = lambda index: np.copyto(spare, frames[index])
    # The jobs take turns, so that a busy moment of the machine does not fall on one of them.
    rounds = [{name: mean_ms(job, FRAMES) for name, job in jobs.items()} for _ in range(ROUNDS)]
    best = {name: min(times[name] for times in rounds) for name in jobs}
    yield from (Figure(name, time_ms, "ms") for name, time_ms in best.items())
    for name in ours:
        peer_ms = min(best[f"ffvhuff {name.split()[0]}, {form}"] for form in PEER_FORMS)
        ratio = peer_ms / best[f"bitplane {name}"]
        yield Figure(f"bitplane {name}, speed over ffvhuff", ratio, "x", at_least=SPEED_TARGET)
    for name, job in bitplane_jobs(frames, avx2=False).items():
        yield Figure(f"bitplane portable path, {name}", mean_ms(job, FRAMES), "ms")


def run_codec(
    name: str, frames: Sequence[np.ndarray], frame_format: FrameFormat
) -> tuple[float, ...]:
    """Mean encode time, decode time and size."""
    if name == "zstd":
        packets = []
        encode, decode = partial(zstandard.compress, level=1), zstandard.decompress
    else:
        encoder = create_encoder(name, frame_format, key_interval=len(frames))
        config = create_encoder(name, frame_format).encode(np.zeros_like(frames[0])).config
        packets, out = [], np.zeros(frame_format.shape, np.uint16)
        decode = partial(create_decoder(name, frame_format, config).decode, out=out)

        def encode(frame: np.ndarray) -> bytes:
            return bytes(encoder.encode(frame).data)

    encode_ms = mean_ms(lambda index: packets.append(encode(frames[index])), len(frames))
    decode_ms = mean_ms(lambda index: decode(packets[index]), len(frames))
    return encode_ms, decode_ms, float(np.mean([len(packet) for packet in packets]))


def compare(
    title: str, frames: Sequence[np.ndarray], frame_format: FrameFormat, *, timed: bool
) -> Iterator[Figure]:
    """Every codec's size as a share of the packed samples, and bitplane's against the peer's."""
    sizes = {
        name: min(Ffvhuff(frames, frame_format, form, adaptive).size for form in PEER_FORMS)
        for name, adaptive in (("ffvhuff", False), ("ffvhuff context=1", True))
    }
    able = [name for name, codec in CODECS.items() if codec.max_bit_depth >= frame_format.bit_depth]
    for name in (*able, "zstd"):
        encode_ms, decode_ms, sizes[name] = run_codec(name, frames, frame_format)
        if timed and name != "bitplane":
            yield Figure(f"{name} encode", encode_ms, "ms")
            yield Figure(f"{name} decode", decode_ms, "ms")
    packed_size = frame_format.width * frame_format.height * frame_format.bit_depth / 8
    for name, size in sizes.items():
        yield Figure(f"{title}: {name} size", size / packed_size, "of packed")
    for peer, target in (("ffvhuff", SIZE_TARGET), ("ffvhuff context=1", None)):
        ratio, at_most = (
            sizes["bitplane"] / sizes[peer],
            target if frame_format.bit_depth >= 10 else None,
        )
        yield Figure(f"{title}: bitplane size over {peer}", ratio, "x", at_most=at_most)


def measure(seed: int) -> Iterator[Figure]:
    cv2.setNumThreads(1)
    rng = np.random.default_rng(seed)
    title, brightness = scene(rng)
    frames = [expose(np.roll(brightness, 3 * index, axis=1), rng) for index in range(FRAMES)]
    yield from speeds(frames)
    yield from compare(f"{title} + modelled noise", frames[:2], CAMERA, timed=True)
    for name, (depth, layout) in REAL.items() if IMAGES.is_dir() else ():
        frame = cv2.imread(str(IMAGES / name), cv2.IMREAD_ANYDEPTH)
        frame_format = FrameFormat(frame.shape[1], frame.shape[0], depth, layout)
        yield from compare(
            "_".join(Path(name).stem.split("_")[:2]), [frame], frame_format, timed=False
        )


if __name__ == "__main__":
    report(__doc__, measure)
