"""Frames for the codec tests."""

import numpy as np


def random_frame(frame_format, seed=0, noise_bits=None):
    """Noise about a random level. It wraps, so it may lie at both ends of the range."""
    rng = np.random.default_rng(seed)
    limit = 1 << frame_format.bit_depth
    noise = rng.integers(0, limit if noise_bits is None else 1 << noise_bits, frame_format.shape)
    dtype = np.uint8 if frame_format.bit_depth == 8 else np.uint16
    return ((rng.integers(limit) + noise) % limit).astype(dtype)


def decoded(decoder, data, frame_format, dtype=np.uint16):
    out = np.full(frame_format.shape, 0x55, dtype)
    decoder.decode(data, out)
    return out


def shifted(samples, frame_format):
    return samples.astype(np.uint16) << (16 - frame_format.bit_depth)
