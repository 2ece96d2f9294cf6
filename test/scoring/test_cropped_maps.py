import numpy as np
import pytest
from map_scenes import flat, maps, play
from scoring_fixtures import make_run

from reeds_ros.presets import Crop
from reeds_ros.scoring.metrics.cropped_maps import TrueMaps, map_to_preset
from reeds_ros.scoring.protocol import Setting
from reeds_ros.truth import MapKind, Truth


@pytest.mark.parametrize("size", [(70, 23), (31, 50), (101, 30)])
def test_each_pixel_takes_the_one_under_its_centre(size):
    crop = Crop.centred((101, 67), size)
    scale = max(size[0] / 101, size[1] / 67)
    for axis, (side, whole) in enumerate(zip(size, (101, 67), strict=True)):
        centres = np.float32(np.indices((67, 101))[1 - axis] + 0.5)
        wanted = whole / 2 + (np.indices(size[::-1])[1 - axis] + 0.5 - side / 2) / scale
        mapped = map_to_preset(centres, MapKind.DEPTH, crop)
        assert np.abs(mapped - wanted).max() <= 0.5 + 1e-5
        assert np.isin(mapped, centres).all()
        assert map_to_preset(centres, MapKind.DISPARITY, crop) == pytest.approx(mapped * scale)


def test_a_sparse_map_keeps_its_points_and_gains_none():
    values = np.full((12, 12, 2), np.nan, np.float32)
    # Cropped away; off the centre; and two in one pixel, of which the second is nearer its centre.
    for row, column, value in ((0, 0, 4), (2, 0, 8), (9, 11, 12), (7, 9, 16)):
        values[row, column] = value
    mapped = map_to_preset(values, MapKind.FLOW, Crop.centred((12, 12), (3, 2)))
    np.testing.assert_equal(mapped[..., 1], [[2, np.nan, np.nan], [np.nan, np.nan, 4]])


def test_the_edge_of_what_is_known_does_not_grow_in_a_dense_map():
    values = flat(5)
    values[:111] = np.nan
    mapped = map_to_preset(values, MapKind.DEPTH, Crop.centred((160, 120), (40, 30)))
    assert np.isnan(mapped[:28]).all()
    assert (mapped[28:] == 5).all()


def test_instances_share_each_reading_and_a_bad_map_is_told(tmp_path):
    class Counted(list):
        loads = 0

        def __getitem__(self, index):
            self.loads += 1
            return super().__getitem__(index)

    values = Counted([flat(1), flat(2), flat(3)[:5]])
    truth = Truth(maps=[maps("depth", values)])
    with make_run(tmp_path / "run") as run:
        plays = [play("a", "monocular_depth", [], preset=f"{w}x20@10") for w in (40, 40, 30)]
        settings = [Setting(each, run, truth, {}, (), tmp_path) for each, _ in plays]
    readers = [TrueMaps(setting, MapKind.DEPTH) for setting in settings]
    first, second, bad = truth.maps[0].stamps_ns.tolist()
    assert [each.at(at_ns).max() for at_ns in (first, second) for each in readers] == [1] * 3 + [
        2
    ] * 3
    assert values.loads == 2
    assert readers[0].at(second + 10**6) is readers[0].at(bad) is None
    assert "is 160x5, but the camera gives 160x120" in readers[0].remarks["true_depth"]
