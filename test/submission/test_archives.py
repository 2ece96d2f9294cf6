import gzip
import hashlib
import io
import json
import tarfile
import zipfile
from contextlib import suppress

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from submitted import HONEST, tar_of

from reeds_ros.errors import DataError
from reeds_ros.submission.archives import unpack
from reeds_ros.submission.images import unpack_image

MOST = 10**9


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": target}


def zip_of(files, mode=0o644, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr, member.compress_type = mode << 16, method
            archive.writestr(member, content)
    return packed.getvalue()


def claiming(size, kind):
    member = tarfile.TarInfo("large")
    member.size, member.type = size, kind
    return gzip.compress(member.tobuf(tarfile.GNU_FORMAT) + bytes(10**6))


def unpacked(folder, data, how=None):
    (folder / "archive").write_bytes(data)
    (folder / "out").mkdir()
    if how:
        how(folder / "archive", folder / "out", MOST)
    else:
        unpack(folder / "archive", "a.tgz", folder / "out", MOST)
    return folder / "out"


@pytest.mark.parametrize(
    "data",
    [tar_of({"./a/b": "x"}, mode) for mode in ("w", "w:gz", "w:xz")]
    + [zip_of({"a/b": "x"}), zip_of({"a\\b": "x"})],
    ids=["tar", "gz", "xz", "zip", "zip of Windows"],
)
def test_the_usual_archives_unpack_alike(tmp_path, data):
    assert (unpacked(tmp_path, data) / "a/b").read_text() == "x"


REFUSED = {
    "up": (lambda: tar_of({"a/../../x": "x"}), "leads out"),
    "absolute": (lambda: tar_of({"/x": "x"}), "leads out"),
    "link": (lambda: tar_of({"a": link(".."), "a/x": "x"}), "member 'a': it is a symbolic link"),
    "hard link": (lambda: tar_of({"a": link("../archive", tarfile.LNKTYPE)}), "a hard link"),
    "device": (lambda: tar_of({"a": {"type": tarfile.CHRTYPE}}), "a special file"),
    "zip up": (lambda: zip_of({"..\\x": "x"}), "leads out"),
    "zip link": (lambda: zip_of({"a": ".."}, 0o120777), "a symbolic link"),
    "zip bomb": (lambda: zip_of({"a": bytes(70 * 10**6)}), "would unpack to over 64 MB"),
    "zip bzip2": (lambda: zip_of({"a": "x"}, method=zipfile.ZIP_BZIP2), "only Deflate"),
    "tar bomb": (lambda: claiming(2**40, tarfile.REGTYPE), "would unpack to over"),
    "header bomb": (lambda: claiming(2**40, tarfile.XHDTYPE), "a header is too long"),
    "deep": (lambda: tar_of({"a/" * 100 + "x": "x"}), "too long"),
    "no archive": (lambda: b"text", "neither a tar nor a zip"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_archive_is_refused_with_its_cause(tmp_path, name):
    with pytest.raises(DataError, match=REFUSED[name][1]):
        unpacked(tmp_path, REFUSED[name][0]())
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["archive", "out"]


def image_of(*layers, compress=bytes):
    files = {}

    def blob(data):
        files[f"blobs/sha256/{(digest := hashlib.sha256(data).hexdigest())}"] = data
        return {"digest": f"sha256:{digest}"}

    image = {
        "config": blob(b'{"config": {"Env": ["A=b=c"]}}'),
        "layers": [blob(compress(tar_of(each, "w"))) for each in layers],
    }
    index = json.dumps({"manifests": [blob(json.dumps(image).encode())]})
    return tar_of({"index.json": index, **files}, "w")


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstandard.compress])
def test_an_images_layers_are_laid_over_each_other(tmp_path, compress):
    first = {"usr/lib/a": "1", "usr/lib/b": "1", "lib": link("/usr/lib"), "old/a": "1"}
    second = {"lib/a": "2", "lib/.wh.b": "", "old/new": "2", "old/.wh..wh..opq": ""}
    second["same"] = link("lib/a", tarfile.LNKTYPE)
    out = unpacked(tmp_path, image_of(first, second, compress=compress), unpack_image)
    files = {str(p.relative_to(out)): p.read_text() for p in out.rglob("*") if p.is_file()}
    assert json.loads(files.pop("variables.json")) == {"A": "b=c"}
    assert files == dict.fromkeys(("root/usr/lib/a", "root/old/new", "root/same"), "2")


def test_an_images_links_never_lead_out(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("kept")
    layer = {"a": link(str(outside)), "b": link("../../outside"), "dev": link(str(outside))}
    layer |= {"a/x": "x", "b/y": "y", "a/.wh.kept": "", "b/.wh..wh..opq": "", ".wh...": ""}
    layer["c"] = link(str(outside / "kept"))
    out = unpacked(tmp_path, image_of(layer, {"c": "changed"}), unpack_image)
    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("kept", "kept")]
    assert (out / "root/outside/y").is_file()
    assert not (out / "root/dev").is_symlink()


SAMPLES = [
    tar_of(HONEST, "w"),
    tar_of(HONEST),
    zip_of(HONEST),
    image_of({"a": link("b"), "a/c": "x"}),
]


@given(
    st.sampled_from(SAMPLES),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 255)), max_size=4),
    st.floats(0.1, 9),
)
def test_a_damaged_archive_gives_only_our_error(tmp_path_factory, sample, changes, kept):
    data = bytearray(sample)
    for share, value in changes:
        data[int(share * (len(sample.rstrip(b"\0")) - 1))] = value
    for how in (None, unpack_image):
        with suppress(DataError):
            unpacked(folder := tmp_path_factory.mktemp("fuzz"), data[: int(kept * len(data))], how)
        assert {each.name for each in folder.iterdir()} == {"archive", "out"}
