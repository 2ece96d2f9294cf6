"""Masks of the water, the sky and what stands between, in an 8-bit mono picture from a boat."""

import cv2
import numpy as np

from reeds_ros.baselines.water_model import Water, find_water, waterline
from reeds_ros.baselines.water_objects import MIN_SIDE_PX, DetectorSettings, objects_on
from reeds_ros.baselines.working_image import Picture, shrink

OBSTACLE, WATER, SKY = 0, 1, 2

# About the score of a patch that is as plain as a small boat.
LEAST_SCORE = 0.5
_UNLIKE_SPREADS = 2.0
_SKY_MARGIN_PX = 4
_SKY_STEP = 16  # grey levels in a few pixels, which clouds seldom reach


def class_mask(pixels: Picture, settings: DetectorSettings) -> Picture:
    picture, factor = shrink(pixels, settings.max_pixels)
    classes = np.full(picture.shape, WATER, np.uint8)
    if min(picture.shape) >= MIN_SIDE_PX:
        water = _from_boat(picture)
        assert water.first_rows is not None
        rows = np.arange(len(picture))[:, None]
        classes[rows < water.first_rows] = OBSTACLE
        classes[rows < np.minimum(_skyline(picture), water.first_rows)] = SKY
        classes[_objects(water, settings) > 0] = OBSTACLE
    return _enlarged(classes, factor, pixels)


def instance_mask(pixels: Picture, settings: DetectorSettings) -> Picture:
    picture, factor = shrink(pixels, settings.max_pixels)
    if min(picture.shape) < MIN_SIDE_PX:
        return np.zeros_like(pixels)
    return _enlarged(_objects(_from_boat(picture), settings), factor, pixels)


def _from_boat(picture: Picture) -> Water:
    """There is always a waterline. The skyline is taken for it only if it is a horizon."""
    water, skyline = find_water(picture), _skyline(picture)
    if water.first_rows is not None and np.median(abs(water.first_rows - skyline)) < _SKY_MARGIN_PX:
        return water
    is_sky = np.arange(len(picture))[:, None] < skyline + _SKY_MARGIN_PX
    return Water(water.contrast, waterline(np.where(is_sky, 0, water.contrast), -np.inf))


def _skyline(picture: Picture) -> Picture:
    """In each column, the first row at which the picture is no longer smooth."""
    smooth = cv2.GaussianBlur(picture, (5, 5), 0)
    is_step = cv2.absdiff(smooth[4:], smooth[:-4]) >= _SKY_STEP
    rows = np.where(is_step.any(axis=0), is_step.argmax(axis=0) + 4, len(picture))
    return np.asarray(cv2.medianBlur(rows.astype(np.uint16)[None], 5)[0])


def _objects(water: Water, settings: DetectorSettings) -> Picture:
    """In each box, the columns' spans of what is unlike water. The best object is 1."""
    assert water.first_rows is not None
    ids = np.zeros(water.contrast.shape, np.uint8)
    found = [each for each in objects_on(water, settings) if each.score >= LEAST_SCORE]
    for number, each in reversed(list(enumerate(found, 1))):
        x, y, width, height = map(int, each.xywh_px)
        box = np.s_[y : y + height, x : x + width]
        unlike = np.abs(water.contrast[box]) > _UNLIKE_SPREADS
        # The shore is unlike water too, but it is dark.
        is_afloat = np.arange(y, y + height)[:, None] >= water.first_rows[x : x + width]
        unlike &= is_afloat | (water.contrast[box] > 0)
        below, above = (np.logical_or.accumulate(unlike[::way])[::way] for way in (1, -1))
        ids[box][below & above] = number
    return ids


def _enlarged(mask: Picture, factor: int, like: Picture) -> Picture:
    if factor == 1:
        return mask
    large = cv2.resize(mask, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
    bottom, right = np.subtract(like.shape, large.shape).tolist()
    return np.asarray(cv2.copyMakeBorder(large, 0, bottom, 0, right, cv2.BORDER_REPLICATE), "u1")
