import numpy as np
import pytest

from reeds_ros.codec import FrameFormat
from reeds_ros.sensors.packed10 import pack, packed_bytes, thumbnail


def noise(height, width):
    return np.random.default_rng(0).integers(0, 1024, (height, width), np.uint16)


def test_four_samples_make_five_bytes_low_bit_first():
    assert bytes(pack(np.array([1, 2, 3, 1020], np.uint16))).hex() == "01083000ff"


def test_packing_agrees_with_numpys_bit_by_bit():
    samples = noise(300, 1000)[:, ::2]
    bits = samples.reshape(-1, 1) >> np.arange(10) & 1
    packed = pack(samples)
    assert bytes(packed) == np.packbits(bits.astype(np.uint8), bitorder="little").tobytes()
    assert len(packed) == packed_bytes(FrameFormat(500, 300, 10))


@pytest.mark.parametrize(("height", "width", "step"), [(2, 8, 4), (50, 200, 12), (48, 64, 4)])
def test_a_thumbnail_holds_the_top_bits_of_every_few_samples(height, width, step):
    samples = noise(height, width)
    top, packed = samples >> 2, pack(samples)
    grey = thumbnail(packed, FrameFormat(width, height, 10), 20)
    assert (grey == top[::step, 3::step]).all()
    colour = thumbnail(packed, FrameFormat(width, height, 10, "rggb"), 20)
    assert (colour == np.dstack([top[1::step, 3::step], grey, top[::step, 2::step]])).all()
    assert not np.shares_memory(grey, np.frombuffer(packed, np.uint8))
