"""OpenCV and Pillow write the files."""

import contextlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reeds_ros.errors import DataError
from reeds_ros.truth import MapKind
from reeds_ros.truth.map_files import read_map_file

NAN = np.nan
FLOATS = np.arange(1, 21, dtype=np.float32).reshape(4, 5) / 4
FLOW = np.dstack([FLOATS, -FLOATS])


def written(path, values):
    if path.suffix == ".flo":
        cv2.writeOpticalFlow(str(path), values)
    elif path.suffix in (".npy", ".npz"):
        (np.save if path.suffix == ".npy" else np.savez_compressed)(path, values)
    else:
        cv2.imwrite(str(path), values)
    return path


@pytest.mark.parametrize(
    ("name", "kind", "stored", "wanted"),
    [
        ("a.png", "depth", np.uint16([[0, 1500, 65535]]), [[NAN, 1.5, NAN]]),
        ("a.npy", "depth", np.array([[0, 1500, 65535]], ">u2"), [[NAN, 1.5, NAN]]),
        ("a.npy", "depth", [[0, -1, 2, np.inf, 1e300]], [[NAN, NAN, 2, NAN, NAN]]),
        ("a.npz", "depth", FLOATS[np.newaxis, np.newaxis].astype("f2"), FLOATS),
        ("a.png", "disparity", np.uint16([[0, 384]]), [[NAN, 1.5]]),
        ("a.npy", "disparity", [[0.0, -1, np.inf]], [[0, NAN, NAN]]),
        ("a.pfm", "disparity", FLOATS, FLOATS),
        ("a.flo", "flow", FLOW, FLOW),
        ("a.flo", "flow", np.float32([[[1, 2], [1e10, 0]]]), [[[1, 2], [NAN, NAN]]]),
        ("a.pfm", "flow", np.dstack([0 * FLOATS, -FLOATS, FLOATS]), FLOW),
        ("a.npy", "flow", np.moveaxis(FLOW, 2, 0)[np.newaxis], FLOW),
        ("a.png", "flow", np.uint16([[[1, 32704, 32896], [0, 9, 9]]]), [[[2, -1], [NAN, NAN]]]),
        ("a.png", "classes", np.uint8([[0, 255]]), [[0, 255]]),
        ("a.png", "instances", np.uint16([[0, 3000]]), [[0, 3000]]),
        ("a.npy", "instances", [[-1, 7]], [[65535, 7]]),
        ("a.npy", "classes", [[True, False]], [[1, 0]]),
    ],
)
def test_each_format(tmp_path, name, kind, stored, wanted):
    values = read_map_file(written(tmp_path / name, stored), MapKind(kind))
    assert values.dtype == (np.uint16 if kind in ("classes", "instances") else np.float32)
    np.testing.assert_allclose(values, wanted, rtol=1e-6)


def test_a_palette_gives_its_indexes_and_a_bitmap_ones(tmp_path):
    labels = np.uint8([[0, 1, 2], [3, 2, 1]])
    picture = Image.fromarray(labels)
    picture.putpalette([9, 9, 9, 200, 0, 0, 0, 200, 0, 9, 9, 9])
    picture.save(tmp_path / "palette.png")
    Image.fromarray(labels > 1).save(tmp_path / "bits.png")
    assert (read_map_file(tmp_path / "palette.png", MapKind.CLASSES) == labels).all()
    assert (read_map_file(tmp_path / "bits.png", MapKind.CLASSES) == (labels > 1)).all()


def test_a_scale_and_a_big_endian_pfm_with_crlf(tmp_path):
    path = tmp_path / "a.pfm"
    path.write_bytes(b"Pf\r\n5 4\r\n1.0e0\r\n" + FLOATS[::-1].astype(">f4").tobytes())
    assert (read_map_file(path, MapKind.DEPTH, scale=2) == 2 * FLOATS).all()


@pytest.mark.parametrize(
    ("name", "kind", "content", "message"),
    [
        ("a.jpg", "depth", b"", "must end in .png"),
        ("a.png", "depth", np.uint8([[1]]), "uint8, whose unit is unknown"),
        ("a.png", "classes", np.zeros((2, 2, 3), np.uint8), "it is a colour picture"),
        ("a.png", "depth", b"\x89PNG" + bytes(12) + b"\x7f" * 10, "a map has 1 to 67108864 pixels"),
        ("a.flo", "depth", FLOW, r"its shape is \(4, 5, 2\)"),
        ("a.flo", "flow", b"PIEH\2\0\0\0\2\0\0\0", "cut short: 2x2 needs 32 bytes, not 0"),
        ("a.pfm", "depth", b"P5\n", "does not start as a PFM"),
        ("a.npy", "classes", [[0.5]], "labels are whole numbers"),
        ("a.npy", "classes", [[70000]], "the label 70000"),
        ("a.npy", "depth", [["x"]], "not numbers"),
        ("a.npy", "depth", [[None]], "not a readable NumPy array"),
        ("a.npz", "depth", b"PK", "not an archive of one array"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, kind, content, message):
    path = tmp_path / name
    path.write_bytes(content) if isinstance(content, bytes) else written(path, content)
    with pytest.raises(DataError, match=f"{name}: .*{message}"):
        read_map_file(path, MapKind(kind))


@pytest.mark.parametrize("suffix", [".png", ".pfm", ".flo", ".npy", ".npz"])
@given(place=st.floats(0, 1), patch=st.binary(max_size=4), cut=st.booleans())
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, suffix, place, patch, cut):
    kind = MapKind.FLOW if suffix == ".flo" else MapKind.DEPTH
    values = {".flo": FLOW, ".png": np.uint16(FLOATS * 1000)}.get(suffix, FLOATS)
    path = written(tmp_path_factory.getbasetemp() / f"damaged{suffix}", values)
    content = path.read_bytes()
    at = int(place * len(content))
    path.write_bytes(content[:at] + patch + (b"" if cut else content[at + len(patch) :]))
    with contextlib.suppress(DataError):
        found = read_map_file(path, kind)
        assert found.dtype == np.float32
        assert not np.isinf(found).any()
        if suffix in (".png", ".npz"):  # which have checksums
            np.testing.assert_allclose(found, FLOATS, rtol=1e-6)
