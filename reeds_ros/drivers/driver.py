"""What every driver is."""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from reeds_ros.drivers.settings import DeviceSettings
from reeds_ros.drivers.sink import Clock, Output, Sink
from reeds_ros.errors import ReedsError
from reeds_ros.log import messages

POLL_S = 0.1

OwnSettings = TypeVar("OwnSettings", bound=DeviceSettings)


class LinkError(ReedsError):
    """The device cannot be reached or set up just now. The text is logged and stored."""


def link_problem(error: Exception) -> str:
    """Why `connect` or `poll` failed, in words."""
    return getattr(error, "strerror", None) or str(error) or "no answer"


@dataclass(frozen=True)
class Check:
    """One finding of `reeds doctor`. It has failed if it has a `fix`."""

    name: str
    finding: str
    fix: str | None = None


@dataclass(frozen=True)
class Context:
    """What a driver knows of its host.

    `ais_key` makes the run's pseudonyms, and must never leave memory. While `probing`, a driver
    only finds out whether its device answers: a radar does not transmit.
    """

    host_clock: Callable[[], Clock] = Clock
    ais_key: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)
    simulated: bool = False
    probing: bool = False


class Driver(Generic[OwnSettings]):
    """Lives as long as its recording, through any number of `connect` and `disconnect`.

    The constructor declares the outputs and touches no device. After an outage, the driver reports
    what its device's counters say was lost, before the next message; for any stream on which it
    does not, the recorder reckons the gap.
    """

    Settings: ClassVar[type[DeviceSettings]]
    # How long a connected device may send nothing before it counts as unplugged.
    silence_s: float | None = 2.0
    # False if the driver calls `sink.clock` itself, because its device stamps the data.
    stamped_by_host: bool = True

    def __init__(self, name: str, settings: OwnSettings, sink: Sink, context: Context) -> None:
        self.name = name
        self.settings = settings
        self.sink = sink
        self.context = context
        self.outputs: list[Output] = []

    @property
    def warning(self) -> str | None:
        """What is amiss while the device still gives data. Read from another thread."""
        return None

    def output(self, leaf: str, type_name: str, **traits: bool) -> Output:
        """Declares the stream /NAME/leaf. The first one declared is the device's main one."""
        self.outputs.append(declared := Output(f"/{self.name}/{leaf}", type_name, **traits))  # type: ignore[arg-type]
        return declared

    def emit(self, output: Output, stamp_ns: int, **fields: Any) -> None:  # noqa: ANN401
        """Writes a message of these fields, with a header in the device's frame."""
        header = messages.header_message(stamp_ns, self.name)
        message = messages.message_class(output.type)(header=header, **fields)
        self.sink.write(output, stamp_ns, messages.serialize(message))

    def connect(self) -> None:
        """Returns within a few seconds. Raises LinkError or OSError."""
        raise NotImplementedError

    def poll(self) -> bool:
        """Waits about POLL_S at most, and handles what came. True if the device was heard.

        Raises LinkError or OSError if the link broke; never for what the device sent.
        """
        raise NotImplementedError

    def disconnect(self) -> None:
        """Writes what is half done and frees the link. Also called after a failed `connect`."""
        raise NotImplementedError

    def feed(self, data: bytes, arrival_ns: int) -> None:
        """Takes one read or datagram, as `poll` does, from a capture or the simulator.

        `disconnect` ends the input.
        """
        raise NotImplementedError

    def status(self) -> dict[str, str]:
        """Facts for the diagnostics, such as a temperature. Called from another thread."""
        return {}

    def checks(self) -> Iterable[Check]:
        """For `reeds doctor`, after a few seconds of polling or a failure to connect."""
        return ()

    def advice(self) -> str:
        """What to do if the device does not answer."""
        return "check its power, its cable, and its address in the rig file"
