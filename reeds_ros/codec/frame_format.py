"""What every frame of one camera stream has in common."""

from dataclasses import dataclass

from reeds_ros.errors import CodecError

BAYER_PATTERNS = ("rggb", "bggr", "gbrg", "grbg")
MAX_SIDE_PX = 32_768
MAX_PIXELS = 1 << 28


@dataclass(frozen=True)
class FrameFormat:
    """`layout` is "mono", a Bayer pattern, or "rgb" (which only JPEG, PNG and raw streams have)."""

    width: int
    height: int
    bit_depth: int = 8
    layout: str = "mono"

    def __post_init__(self) -> None:
        sides_fit = 0 < self.width <= MAX_SIDE_PX and 0 < self.height <= MAX_SIDE_PX
        if not sides_fit or self.width * self.height > MAX_PIXELS:
            raise CodecError(
                f"a frame of {self.width}x{self.height} is outside the limits of 1 to "
                f"{MAX_SIDE_PX} pixels a side and {MAX_PIXELS} in all"
            )
        if not 8 <= self.bit_depth <= 16:
            raise CodecError(f"bit depth {self.bit_depth} is outside 8 to 16")
        if self.layout not in ("mono", "rgb", *BAYER_PATTERNS):
            raise CodecError(f"{self.layout!r} is not mono, rgb or a Bayer pattern")

    @property
    def is_bayer(self) -> bool:
        return self.layout in BAYER_PATTERNS

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.height, self.width, 3) if self.layout == "rgb" else (self.height, self.width)
