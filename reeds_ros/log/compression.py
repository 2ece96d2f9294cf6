"""Unpacks the chunks of other programs' MCAP and ROS 1 files."""

import bz2


class ChunkError(ValueError):
    """Only the caller knows the file and the place."""


def unpacked_chunk(data: bytes | memoryview, compression: str, size: int) -> bytes | memoryview:
    """Its `size` bytes. Unpacking stops just past them, whatever the data claims."""
    body, has_ended = _unpacked(data, compression, size) if compression else (data, True)
    if len(body) != size or not has_ended:
        raise ChunkError(f"the chunk is corrupt: wrong size, not the {size} bytes that it states")
    return body


def _unpacked(data: bytes | memoryview, compression: str, size: int) -> tuple[bytes, bool]:
    import lz4.frame  # type: ignore[import-untyped]
    import zstandard

    unpackers = {"lz4": lz4.frame.LZ4FrameDecompressor, "bz2": bz2.BZ2Decompressor}
    try:
        if compression == "zstd":
            reader = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
            return reader.read(size + 1), True
        if compression in unpackers:
            unpacker = unpackers[compression]()
            return unpacker.decompress(data, size + 1), unpacker.eof
    except MemoryError:
        raise ChunkError(f"there is not enough memory to unpack a chunk of {size} bytes") from None
    except (zstandard.ZstdError, RuntimeError, OSError) as error:
        raise ChunkError(f"the chunk is corrupt: {error}") from error
    raise ChunkError(f"the chunk's compression is {compression!r}; zstd, lz4 and bz2 are read")
