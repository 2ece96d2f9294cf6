"""What an export is asked for, and the span and streams that follow from that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from reeds_ros.errors import UsageError
from reeds_ros.log import Message, Run, Stream
from reeds_ros.presets import Preset


@dataclass(frozen=True)
class Request:
    """Times count from the start of the run, and `end_s` is exclusive. No `streams` means all."""

    start_s: float = 0.0
    end_s: float | None = None
    streams: Sequence[str] = ()
    preset: Preset | None = None
    encoding: str | None = None
    ros_distro: str | None = None
    with_truth: bool = False


@dataclass
class Report:
    """`written` says what each topic or file holds, and `left_out` why a stream is missing."""

    written: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Selection:
    """A request applied to its run. `start_ns` and `end_ns` are log times, and both included."""

    def __init__(self, run: Run, request: Request, progress: Callable[[float], None]) -> None:
        self.run = run
        self.request = request
        self.report = Report()
        self._progress = progress
        length_s = (run.end_ns - run.start_ns) / 1e9
        self.start_ns = run.start_ns + round(min(request.start_s, length_s + 1) * 1e9)
        self.end_ns = run.end_ns
        if request.end_s is not None and request.end_s < length_s + 1:
            self.end_ns = min(self.end_ns, run.start_ns + round(request.end_s * 1e9) - 1)
        if self.start_ns > self.end_ns:
            raise UsageError(
                f"{run.path}: nothing lies between the start and the end asked for; "
                f"the run lasts {length_s:g} s"
            )
        self.named = list(dict.fromkeys(map(run.stream, request.streams)))
        self.streams = self.named or list(run.streams.values())

    def messages(self, topics: Sequence[str]) -> Iterator[Message]:
        return self.run.messages(topics, self.start_ns, self.end_ns)

    def has_messages(self, stream: Stream) -> bool:
        """Leaves the stream out if it has none in the span."""
        first_ns = next(self.run.stamps(stream.topic, self.start_ns), None)
        if first_ns is None or first_ns > self.end_ns:
            self.leave_out(stream, "no messages" + " in this span" * bool(stream.messages))
            return False
        return True

    def leave_out(self, stream: Stream, why: str) -> None:
        """Raises UsageError if it was asked for by name."""
        if stream in self.named:
            raise UsageError(f"{self.run.path}: {stream.topic} cannot be exported: {why}")
        self.report.left_out[stream.topic] = why

    def nothing_to_export(self, what: str) -> UsageError:
        whys = [f"; {topic}: {why}" for topic, why in self.report.left_out.items()]
        return UsageError(f"{self.run.path} has no {what} to export{''.join(whys[:5])}")

    def reached(self, stamp_ns: int) -> None:
        self._progress((stamp_ns - self.start_ns) / max(1, self.end_ns - self.start_ns))
