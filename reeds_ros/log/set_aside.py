"""Keeps the bytes of a damaged bag that recovery could not use."""

from collections.abc import Iterator
from pathlib import Path

import xxhash

from reeds_ros.log.files import RangeReader, sync_path

SET_ASIDE_FOLDER = "set_aside"

_BLOCK_BYTES = 1 << 16


def set_aside(
    folder: Path, piece: Path, ranges: list[tuple[int, int]], base: int
) -> Iterator[Path]:
    """`piece` lay at `base` in its segment. Yields a file for each range that is not all zeros.

    Its content is part of its name, so that no later recovery overwrites it.
    """
    for span in ranges:
        copy = piece.with_name("range")
        if digest := copy_range(piece, span, copy):
            (folder / SET_ASIDE_FOLDER).mkdir(exist_ok=True)
            path = folder / SET_ASIDE_FOLDER / f"{piece.stem}.byte_{base + span[0]}.{digest}"
            sync_path(copy)
            copy.replace(path)
            sync_path(path.parent)
            yield path


def copy_range(source: Path, span: tuple[int, int], target: Path) -> str | None:
    """Zeros take no room in the copy. Returns a short hash, or None if there are only zeros."""
    digest, empty = xxhash.xxh32(), True
    with RangeReader(source) as file, target.open("wb") as copy:
        for offset in range(*span, _BLOCK_BYTES):
            block = bytes(file.read(offset, min(_BLOCK_BYTES, span[1] - offset)))
            digest.update(block)
            if block.count(0) < len(block):
                copy.seek(offset - span[0])
                copy.write(block)
                empty = False
        copy.truncate(span[1] - span[0])
    return None if empty else digest.hexdigest()
