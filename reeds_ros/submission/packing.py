"""What an author's folder, file or repository becomes for a service, or for a check."""

import gzip
import os
import subprocess
import tarfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from reeds_ros.errors import DataError, UsageError
from reeds_ros.log.documents import read_text
from reeds_ros.submission.archives import is_archive
from reeds_ros.submission.building import Source
from reeds_ros.submission.manifest import MANIFEST_FILE, Manifest, parse_manifest
from reeds_ros.submission.store import sha256_of


class Packed(NamedTuple):
    """`files` are by hash."""

    source: Source
    files: dict[str, Path]


def pack(
    given: str, commit: str | None, manifest_file: Path | None, more: Sequence[Path], scratch: Path
) -> Packed:
    if missing := [each for each in more if not each.is_file()]:
        raise UsageError(f"--file names {missing[0]}, which is no file")
    files, path = {sha256_of(each): each for each in more}, Path(given)
    text = read_text(manifest_file) if manifest_file else None
    manifest = parse_manifest(text or "", manifest_file) if manifest_file else None
    if commit or "://" in given:
        if not commit:
            raise UsageError("a repository needs --commit")
        url = str(path.resolve()) if path.exists() else given
        return Packed(Source(url, commit, manifest=text), files)
    if path.is_dir():
        text = text or read_text(path / MANIFEST_FILE)
        manifest = manifest or parse_manifest(text, path / MANIFEST_FILE)
        files |= _weights_in(path, manifest)
        left_out = {each.resolve() for each in files.values()}
        _write_tar(path, left_out, path := scratch / "source.tar.gz")
    elif not path.is_file():
        raise UsageError(f"there is no folder or file {given}")
    elif not (manifest or is_archive(path.name)):
        raise UsageError(f"{given} is no archive, so it needs --manifest")
    files[sha256 := sha256_of(path)] = path
    return Packed(Source(upload=sha256, upload_name=path.name, manifest=text), files)


def _weights_in(folder: Path, manifest: Manifest) -> dict[str, Path]:
    found = {sha256: folder / name for name, sha256 in manifest.weights.items()}
    found = {sha256: path for sha256, path in found.items() if path.is_file()}
    for sha256, path in found.items():
        if (own := sha256_of(path)) != sha256:
            raise DataError(path, f"its SHA-256 is {own}, which is not the manifest's")
    return found


def _write_tar(folder: Path, left_out: Collection[Path], output: Path) -> None:
    """The same files give the same bytes. A link to a file becomes that file."""
    with (
        gzip.GzipFile(output, "wb", compresslevel=1, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as archive,
    ):
        for name in sorted(_names_in(folder)):
            if (path := folder / name).is_file() and path.resolve() not in left_out:
                member = tarfile.TarInfo(f"source/{name}")
                member.size = path.stat().st_size
                member.mode = 0o755 if path.stat().st_mode & 0o100 else 0o644
                with path.open("rb") as file:
                    archive.addfile(member, file)


def _names_in(folder: Path) -> Iterator[str]:
    """Not what is hidden, which may be secrets, nor what git ignores."""
    names = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [each for each in folders if each[0] != "." and each != "__pycache__"]
        names += [str(Path(parent, name).relative_to(folder)) for name in files if name[0] != "."]
    ignored: list[bytes] = []
    if (folder / ".git").exists():
        command, listed = ["git", "check-ignore", "--stdin", "-z"], os.fsencode("\0".join(names))
        asked = subprocess.run(
            command, cwd=folder, input=listed, capture_output=True, check=False, timeout=300
        )
        ignored = asked.stdout.split(b"\0")
    yield from set(names) - set(map(os.fsdecode, ignored))
