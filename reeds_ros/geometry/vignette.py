"""How a lens dims the picture towards its corners."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

TERMS = ("r2", "r4", "r6", "r8", "x", "y", "x_r2", "y_r2")


@dataclass(frozen=True)
class Vignette:
    """The logarithm of the share of the light is the sum of TERMS, each times its coefficient.

    x and y count from the middle of the picture, where the share is 1, in half diagonals. The odd
    terms move the brightest place off the middle.
    """

    coefficients: tuple[float, ...]

    def shares(self, places_px: Floats, size: tuple[int, int]) -> Floats:
        """At places of shape (..., 2) in a picture of that size."""
        return np.asarray(np.exp(terms(places_px, size) @ self.coefficients))


def terms(places_px: Floats, size: tuple[int, int]) -> Floats:
    """(..., len(TERMS))."""
    x, y = np.moveaxis((2 * places_px + 1 - np.array(size)) / np.hypot(*size), -1, 0)
    r2 = x * x + y * y
    return np.stack([r2, r2**2, r2**3, r2**4, x, y, x * r2, y * r2], axis=-1)


def grid_px(size: tuple[int, int], count: int) -> Floats:
    """(count, count, 2): places evenly spread from the first pixel's centre to the last one's."""
    return np.dstack(np.meshgrid(*(np.linspace(0, side - 1, count) for side in size)))
