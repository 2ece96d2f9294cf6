"""Truth records and their files."""

from reeds_ros.truth.records import (
    BOX,
    BOX_3D,
    Box3DTruth,
    BoxTruth,
    MapKind,
    MapTruth,
    PoseTruth,
    Question,
    Span,
    SurfaceTruth,
    Truth,
)
from reeds_ros.truth.store import read_truth, write_truth

__all__ = [
    "BOX",
    "BOX_3D",
    "Box3DTruth",
    "BoxTruth",
    "MapKind",
    "MapTruth",
    "PoseTruth",
    "Question",
    "Span",
    "SurfaceTruth",
    "Truth",
    "read_truth",
    "write_truth",
]
