"""The simulated camera's registers, and the GenICam description that gives them an Oryx's names."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from xml.sax.saxutils import escape

from reeds_ros.codec import FrameFormat

PIXEL_FORMATS = {"Mono10p": 0x010A0046, "BayerRG10p": 0x010A0058}
PTP_STATES = {"Faulty": 1, "Disabled": 2, "Listening": 3, "Uncalibrated": 7, "Slave": 8}
GAIN_STEP_DB = 6.020599913 / 2**14
MAX_PACKET_BYTES = 65_000
_OWN_REGISTERS = 0x10000


@dataclass(frozen=True)
class Chunk:
    """A little-endian count of `step`s that follows the picture. `layout` is for `struct`."""

    chunk_id: int
    layout: str
    step: float = 1


CHUNKS = {
    "FrameID": Chunk(0x05040003, "<I"),
    "ExposureTime": Chunk(0x05040008, "<I", 1.0),
    "Gain": Chunk(0x05200009, "<i", GAIN_STEP_DB),
    "Timestamp": Chunk(0x0508000E, "<Q"),
}


@dataclass(frozen=True)
class Feature:
    """A big-endian register. A `selector` picks one of several that lie side by side."""

    kind: str
    initial: float = 0
    bounds: tuple[float, float] | None = None
    entries: Mapping[str, int] = field(default_factory=dict)
    address: int = 0
    length: int = 4
    writable: bool = True
    selector: str | None = None


def _choice(*names: str, selector: str | None = None) -> Feature:
    entries = {name: index for index, name in enumerate(names)}
    return Feature("Enumeration", entries=entries, selector=selector)


def _fixed(value: int, address: int = 0, length: int = 4) -> Feature:
    return Feature("Integer", value, address=address, length=length, writable=False)


def camera_features(frame_format: FrameFormat) -> dict[str, Feature]:
    """Those with an address of their own are GigE Vision's bootstrap registers."""
    lines = [f"Line{number}" for number in range(7)]
    width, height = frame_format.width, frame_format.height
    pixels = "BayerRG10p" if frame_format.is_bayer else "Mono10p"
    return {
        "DeviceModelName": Feature("StringReg", address=0x68, length=32, writable=False),
        "DeviceSerialNumber": Feature("StringReg", address=0xD8, length=16, writable=False),
        "GevHeartbeatTimeout": Feature("Integer", 3000, (500, 10_000), address=0x938),
        "GevTimestampTickFrequency": _fixed(10**9, 0x93C, 8),
        "TimestampLatch": Feature("Command", address=0x944),
        "TimestampLatchValue": _fixed(0, 0x948, 8),
        "GevIEEE1588Status": Feature("Enumeration", entries=PTP_STATES, writable=False),
        "GevSCPHostPort": Feature("Integer", address=0xD00),
        "GevSCPSPacketSize": Feature("Integer", 1400, (576, MAX_PACKET_BYTES), address=0xD04),
        "GevSCDA": Feature("Integer", address=0xD18),
        "GevIEEE1588": Feature("Boolean"),
        "GevIEEE1588Mode": _choice("Auto", "SlaveOnly"),
        "DeviceLinkSpeed": _fixed(1_250_000_000),
        "DeviceLinkThroughputLimit": Feature("Integer", 10**9, (10**7, 1_250_000_000)),
        "DeviceTemperature": Feature("Float", 40.0, writable=False),
        "PixelFormat": Feature("Enumeration", entries={pixels: PIXEL_FORMATS[pixels]}),
        "AdcBitDepth": _choice("Bit12", "Bit10"),
        "Width": Feature("Integer", width, (width, width)),
        "Height": Feature("Integer", height, (height, height)),
        "OffsetX": Feature("Integer", 0, (0, 0)),
        "OffsetY": Feature("Integer", 0, (0, 0)),
        "BinningHorizontal": Feature("Integer", 1, (1, 1)),
        "BinningVertical": Feature("Integer", 1, (1, 1)),
        "ReverseX": Feature("Boolean"),
        "ReverseY": Feature("Boolean"),
        "GammaEnable": Feature("Boolean", 1),
        "BalanceWhiteAuto": _choice("Continuous", "Off"),
        "PayloadSize": _fixed(0),
        "AcquisitionMode": _choice("SingleFrame", "Continuous"),
        "AcquisitionStart": Feature("Command"),
        "AcquisitionStop": Feature("Command"),
        "TLParamsLocked": Feature("Integer", 0, (0, 1)),
        "AcquisitionFrameRateEnable": Feature("Boolean"),
        "AcquisitionFrameRate": Feature("Float", 1.0, (0.1, 1000.0)),
        "AcquisitionResultingFrameRate": Feature("Float", writable=False),
        "ExposureMode": _choice("Timed"),
        "ExposureAuto": _choice("Continuous", "Off"),
        "ExposureTime": Feature("Float", 500.0, (10.0, 1e7)),
        "AutoExposureExposureTimeUpperLimit": Feature("Float", 15_000.0, (10.0, 1e7)),
        "GainAuto": _choice("Continuous", "Off"),
        "Gain": Feature("Float", 0.0, (0.0, 48.0)),
        "ChunkModeActive": Feature("Boolean"),
        "ChunkSelector": _choice(*CHUNKS),
        "ChunkEnable": Feature("Boolean", selector="ChunkSelector"),
        "TriggerSelector": _choice("AcquisitionStart", "FrameStart"),
        "TriggerMode": _choice("Off", "On", selector="TriggerSelector"),
        "TriggerSource": _choice(*lines),
        "TriggerActivation": _choice("FallingEdge", "RisingEdge"),
        "TriggerOverlap": _choice("Off", "ReadOut"),
        "LineSelector": _choice(*lines),
        "LineMode": _choice("Input", "Output", selector="LineSelector"),
        "LineSource": _choice("Off", "ExposureActive", selector="LineSelector"),
    }


def addresses(features: Mapping[str, Feature]) -> dict[str, int]:
    return {
        name: feature.address or _OWN_REGISTERS + 0x40 * index
        for index, (name, feature) in enumerate(features.items())
    }


def description(features: Mapping[str, Feature]) -> str:
    nodes = ['<Port Name="Device"/>']
    for name, address in addresses(features).items():
        nodes += _feature_nodes(name, features[name], address)
    for name, chunk in CHUNKS.items():
        nodes += _chunk_nodes(f"Chunk{name}", chunk)
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        '<RegisterDescription ModelName="Simulated" VendorName="reeds_ros" '
        'SchemaMajorVersion="1" SchemaMinorVersion="1" SchemaSubMinorVersion="0">\n'
        + "\n".join(nodes)
        + "\n</RegisterDescription>\n"
    )


def _node(kind: str, name: str, inner: str = "", **properties: object) -> str:
    inner += "".join(f"<{key}>{escape(str(value))}</{key}>" for key, value in properties.items())
    return f'<{kind} Name="{name}">{inner}</{kind}>'


def _feature_nodes(name: str, feature: Feature, address: int) -> Iterator[str]:
    index = f'<pIndex Offset="4">{feature.selector}Register</pIndex>' if feature.selector else ""
    access = "RW" if feature.writable else "RO"
    place = {"Address": address, "Length": feature.length, "AccessMode": access, "pPort": "Device"}
    if feature.kind == "StringReg":
        yield _node("StringReg", name, "", **place)
        return
    register = "FloatReg" if feature.kind == "Float" else "IntReg"
    yield _node(register, f"{name}Register", index, **place, Endianess="BigEndian")
    entries = "".join(
        _node("EnumEntry", key, Value=value) for key, value in feature.entries.items()
    )
    more = dict(zip(("Min", "Max"), feature.bounds or (), strict=False))
    if feature.kind == "Command":
        more = {"CommandValue": 2}
    yield _node(feature.kind, name, entries, pValue=f"{name}Register", **more)


def _chunk_nodes(name: str, chunk: Chunk) -> Iterator[str]:
    yield _node("Port", f"{name}Port", ChunkID=f"{chunk.chunk_id:08X}")
    yield _node(
        "IntReg",
        f"{name}Register",
        Address=0,
        Length=8 if chunk.layout == "<Q" else 4,
        AccessMode="RO",
        pPort=f"{name}Port",
        Sign="Signed" if chunk.layout.islower() else "Unsigned",
        Endianess="LittleEndian",
    )
    if isinstance(chunk.step, int):
        yield _node("Integer", name, pValue=f"{name}Register")
    else:
        steps = f'<pVariable Name="STEPS">{name}Register</pVariable>'
        yield _node("SwissKnife", f"{name}Scaled", steps, Formula=f"STEPS * {chunk.step!r}")
        yield _node("Float", name, pValue=f"{name}Scaled")
