"""Finds when a device's evenly spaced samples were due, from when they arrived."""

from bisect import bisect_right

_WINDOW_NS = 10 * 10**9
_FIRST_FIT_NS = 10**8
_TRUSTED_NS = 2 * 10**9
_FIRST_TOLERANCE = 0.1


class ArrivalLine:
    """Samples are delayed but never early, so the line lies under all arrivals, as near as it can.

    That is an edge of their lower convex hull: the one at the middle of the last 10 to 20 s.
    """

    def __init__(self, period_ns: float) -> None:
        self.period_ns = period_ns
        self._nominal_ns = period_ns
        self._is_measured = False
        self._anchor = 0, 0
        # Of (number, arrival). The second takes over when it spans a window.
        self._hulls: tuple[list[tuple[int, int]], list[tuple[int, int]]] = [], []

    @property
    def is_empty(self) -> bool:
        return not self._hulls[0]

    def due_ns(self, number: int) -> int:
        return self._anchor[1] + round((number - self._anchor[0]) * self.period_ns)

    def forget(self) -> None:
        """Keeps only the period, for a stream that goes on with another delay or phase."""
        self._hulls = [], []

    def shift(self, step_ns: int) -> None:
        """The clock of the arrivals was stepped."""
        self._anchor = self._anchor[0], self._anchor[1] + step_ns
        for hull in self._hulls:
            hull[:] = [(number, arrival_ns + step_ns) for number, arrival_ns in hull]

    def add(self, number: int, arrival_ns: int) -> None:
        """Numbers must increase."""
        for hull in self._hulls:
            while len(hull) > 1:
                (x0, y0), (x1, y1) = hull[-2:]
                if (y1 - y0) * (number - x0) < (arrival_ns - y0) * (x1 - x0):
                    break
                hull.pop()
            hull.append((number, arrival_ns))
        if arrival_ns - self._hulls[1][0][1] > _WINDOW_NS:
            self._hulls = self._hulls[1], [(number, arrival_ns)]
        self._fit(self._hulls[0])

    def _fit(self, hull: list[tuple[int, int]]) -> None:
        if (span_ns := hull[-1][1] - hull[0][1]) >= _FIRST_FIT_NS:
            right = bisect_right(hull, (hull[0][0] + hull[-1][0]) / 2, key=lambda point: point[0])
            (x0, y0), (x1, y1) = hull[right - 1 : right + 1]
            period_ns = (y1 - y0) / (x1 - x0)
            if span_ns >= _TRUSTED_NS and period_ns > 0:
                self.period_ns, self._is_measured = period_ns, True
            elif not self._is_measured and abs(period_ns / self._nominal_ns - 1) < _FIRST_TOLERANCE:
                self.period_ns = period_ns
        x0, y0 = hull[0]
        self._anchor = min(hull, key=lambda point: point[1] - y0 - (point[0] - x0) * self.period_ns)
