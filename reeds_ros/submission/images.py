"""Unpacks an OCI image archive into a root file system, without ever following a link out of it."""

import gzip
import json
import shutil
import tarfile
from collections import deque
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any, cast

import zstandard

from reeds_ros.errors import DataError
from reeds_ros.sandbox.limits import MB
from reeds_ros.submission.archives import (
    Allowance,
    Member,
    damage_of,
    make_folders,
    tar_members,
    unpack,
)

ROOT, VARIABLES_FILE = "root", "variables.json"
MOUNT_POINTS = ("dev", "proc", "sys", "tmp", "submission", "weights")

_NAME = "the rootfs"
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_MOST_LINKS, _MOST_JSON_BYTES = 40, 1 << 22
_ZSTD, _GZIP = b"\x28\xb5\x2f\xfd", b"\x1f\x8b"


def unpack_image(path: Path, folder: Path, most_bytes: int) -> None:
    """Fills `folder` with ROOT, and the image's variables as VARIABLES_FILE. Raises DataError."""
    make_folders(folder, (ROOT,))
    with TemporaryDirectory(dir=folder) as name:
        unpack(path, _NAME, layout := Path(name), most_bytes)
        if not (layout / "index.json").is_file():
            raise DataError(_NAME, "it is not an OCI image archive, as it has no index.json")
        try:
            layers, variables = _contents(layout)
        except (KeyError, IndexError, TypeError, ValueError, AttributeError, OSError):
            raise DataError(_NAME, "its index.json does not lead to a whole image") from None
        allowance = Allowance(path, _NAME, most_bytes)
        with damage_of(_NAME):
            for layer in layers:
                _apply(_plain(layer, most_bytes), folder / ROOT, allowance)
    for name in MOUNT_POINTS:
        _remove(folder / ROOT / name)
        make_folders(folder / ROOT, (name,))
    (folder / VARIABLES_FILE).write_text(json.dumps(variables), encoding="utf-8")


def _contents(layout: Path) -> tuple[list[Path], dict[str, str]]:
    def blob(descriptor: dict[str, str]) -> Path:
        algorithm, digest = descriptor["digest"].split(":")
        if not (algorithm.isalnum() and digest.isalnum()):
            raise ValueError(digest)
        return layout / "blobs" / algorithm / digest

    def document(path: Path) -> Any:  # noqa: ANN401
        with path.open("rb") as file:
            return json.loads(file.read(_MOST_JSON_BYTES))

    image = document(layout / "index.json")
    for _ in range(4):  # an index may list indexes
        if "manifests" in image:
            image = document(next(filter(Path.is_file, map(blob, image["manifests"])), layout))
    assignments = (document(blob(image["config"])).get("config") or {}).get("Env") or []
    variables = dict(each.split("=", 1) for each in assignments if "\0" not in each)
    return [blob(layer) for layer in image["layers"]], variables


def _plain(layer: Path, most_bytes: int) -> Path:
    """Padded, since some tools end a layer with its last file's last byte."""
    with layer.open("rb") as file, (plain := layer.with_name("plain.tar")).open("wb") as output:
        magic, reader = file.peek(), cast(IO[bytes], file)
        if magic.startswith(_ZSTD):
            reader = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        elif magic.startswith(_GZIP):
            reader = cast(IO[bytes], gzip.GzipFile(fileobj=file))
        try:
            while output.write(reader.read(1 << 20)):
                if output.tell() > most_bytes:
                    raise ValueError(f"a layer has over {most_bytes / MB:.0f} MB")
        except zstandard.ZstdError as error:
            raise ValueError(error) from None
        output.write(bytes(tarfile.RECORDSIZE))
    return plain


def _apply(layer: Path, root: Path, allowance: Allowance) -> None:
    own: set[Path] = set()
    with layer.open("rb") as file:
        for member in tar_members(file):
            if not (parts := tuple(p for p in allowance.parts_of(member) if p.strip("/"))):
                continue
            make_folders(root, above := _resolved(root, parts[:-1]))
            path = root.joinpath(*above, parts[-1])
            if parts[-1] == _OPAQUE:
                for each in set(path.parent.iterdir()) - own:
                    _remove(each)
            elif parts[-1].startswith(_WHITEOUT):
                if (hidden := parts[-1].removeprefix(_WHITEOUT)) not in ("", ".", ".."):
                    _remove(path.with_name(hidden))
            else:
                _place(member, path, root)
                own.add(path)


def _place(member: Member, path: Path, root: Path) -> None:
    if member.kind != "folder" or path.is_symlink() or not path.is_dir():
        _remove(path)
    if member.kind == "folder":
        make_folders(path.parent, (path.name,))
    elif member.kind == "file":
        member.write(path)
    elif member.kind == "symbolic link":
        path.symlink_to(member.target)
    elif member.kind == "hard link":
        path.hardlink_to(root.joinpath(*_resolved(root, PurePosixPath(member.target).parts)))


def _resolved(root: Path, parts: tuple[str, ...]) -> tuple[str, ...]:
    """With every link followed as if `root` were the root."""
    done, waiting, links = list[str](), deque(parts), 0
    while waiting:
        if (part := waiting.popleft()).startswith("/"):
            done.clear()
        elif part == "..":
            del done[-1:]
        elif (path := root.joinpath(*done, part)).is_symlink():
            if (links := links + 1) > _MOST_LINKS:
                raise ValueError(f"the links at {'/'.join(parts)} form a loop")
            waiting.extendleft(reversed(path.readlink().parts))
        else:
            done.append(part)
    return tuple(done)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
