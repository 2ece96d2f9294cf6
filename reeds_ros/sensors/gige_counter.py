"""Tells from a GigE Vision camera's frame numbers and stamps how many frames never came."""

from dataclasses import dataclass

# A block id has 16 bits and skips 0. Longer ones never wrap.
BLOCK_IDS = 0xFFFF


@dataclass(frozen=True)
class Loss:
    """The frames just before the one that showed the loss."""

    count: int
    span_ns: tuple[int, int]
    estimated: bool


@dataclass(frozen=True)
class _Seen:
    block_id: int
    number: int | None
    stamp_ns: int


class FrameCounter:
    """Is given every frame that was seen, whole or not, in order."""

    def __init__(self) -> None:
        self._last: _Seen | None = None
        self._period_ns = 1.0
        self._restarted = False

    def restart(self, rate_hz: float) -> None:
        """The camera starts to acquire, and may count from anywhere."""
        self._period_ns, self._restarted = 1e9 / rate_hz, True

    def take(self, block_id: int, number: int | None, stamp_ns: int) -> Loss | None:
        """`number` is the frame id chunk, which also counts frames that the camera never sent."""
        last, restarted = self._last, self._restarted
        self._last, self._restarted = _Seen(block_id, number, stamp_ns), False
        if last is None:
            return None
        elapsed_ns = stamp_ns - last.stamp_ns
        periods = max(1, round(elapsed_ns / self._period_ns))
        sent = block_id - last.block_id
        if max(block_id, last.block_id) <= BLOCK_IDS:
            sent %= BLOCK_IDS
        taken = 0 if number is None or last.number is None else number - last.number
        if restarted:
            counted = [steps for steps in (sent, taken) if steps == periods]
        else:
            # A counter cannot run far ahead of the clock, unless it was reset.
            counted = [steps for steps in (sent, taken) if 0 < steps <= 2 * periods + 100]
        steps = max(counted, default=periods)
        if number is None and last.number is not None and not restarted:
            self._last = _Seen(block_id, last.number + steps, stamp_ns)
        if steps == 1:
            return None
        step_ns = elapsed_ns // steps
        return Loss(steps - 1, (last.stamp_ns + step_ns, stamp_ns - step_ns), not counted)
