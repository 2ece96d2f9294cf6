"""The bitplane format as a short NumPy program, so that recordings outlive the C kernel.

It is slow, and trusts its input.
"""

import struct

import numpy as np
from numpy.typing import NDArray


def decode(packet: bytes) -> NDArray[np.uint16]:
    """The unshifted samples of one packet, of shape (height, width)."""
    magic, version, width, height, depth, step, strip_rows = struct.unpack_from("<3sBIIBBH", packet)
    if (magic, version) != (b"RBP", 1):
        raise ValueError("not a bitplane packet of version 1")
    data = np.frombuffer(packet, np.uint8)
    at = 16 + 4 * -(-height // strip_rows)  # strips follow each other, so their table is not needed
    blocks = 16 * -(-width // 32)
    rows = []
    for y in range(0, height, 8):
        if y % strip_rows == 0:
            seed, at = data[at : at + step * width], at + step * width
            above = seed.reshape(step, width).astype(np.int64) << (depth - 8)
        nibbles, at = data[at : at + blocks // 2], at + blocks // 2
        codes = np.stack([nibbles & 15, nibbles >> 4], axis=1).ravel()
        stored = np.arange(16) < np.where(codes == 15, 16, codes)[:, None]  # by block and plane
        start, at = at, at + 2 * int(stored.sum())
        bits = np.zeros((blocks, 16, 2, 8), np.int64)  # by block, plane, column and row
        bits[stored] = np.unpackbits(data[start:at], bitorder="little").reshape(-1, 2, 8)
        zigzag = np.einsum("bpcr,p->rbc", bits, 1 << np.arange(16)).reshape(8, -1)[:, :width]
        for row, residual in enumerate((zigzag >> 1) ^ -(zigzag & 1)):
            above[row % step] = (above[row % step] + residual) % (1 << depth)
            rows.append(above[row % step].astype(np.uint16))
    return np.stack(rows[:height])
