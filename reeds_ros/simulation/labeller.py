"""Adds the truth that was asked for to a voyage's poses and 2D boxes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.trajectory import nearest
from reeds_ros.log import Calibration, Run, open_run
from reeds_ros.log.run_writer import RunWriter
from reeds_ros.simulation import picture_truth, scene_flow, survey
from reeds_ros.simulation.camera import Viewpoint
from reeds_ros.simulation.scanner import Witness
from reeds_ros.simulation.scene import Body, Scene
from reeds_ros.truth.records import Box3DTruth, MapTruth, Truth

_TURNS_S = {"lidar": 0.1, "radar": 2.5}
_BOX_STEP_NS = 100_000_000
_BOX_BYTES_PER_S = 500_000


def truth_bytes(kinds: Collection[str], pixels: int, seconds: float) -> float:
    """About how much these kinds take on disk, at most."""
    per_s = {kind: pixels * size for kind, size in picture_truth.BYTES_PER_PIXEL.items()}
    per_s |= {"scene_flow": scene_flow.BYTES_PER_S, "boxes_3d": _BOX_BYTES_PER_S}
    sizes = {kind: size * (seconds + 1) for kind, size in per_s.items()}
    sizes["surface"] = min(survey.BYTES_PER_S * (seconds + 1), survey.MAX_BYTES)
    return sum(sizes[kind] for kind in kinds)


class Labeller:
    """The lidar and the radar must be simulated with its `witnesses`."""

    def __init__(
        self,
        scene: Scene,
        start_ns: int,
        seconds: float,
        kinds: Collection[str],
        viewpoints: Sequence[Viewpoint],
        sensors: Collection[str],
    ) -> None:
        self._scene = scene
        self._start_ns = start_ns
        self._seconds = seconds
        self._kinds = kinds
        self._viewpoints = viewpoints
        self._surface = survey.Surface() if "surface" in kinds else None
        watching = [name for name in _TURNS_S if name in sensors]
        # A radar's coarse beams would add little to the surface that a lidar has seen.
        self._lookouts = {
            name: survey.Lookout(scene, _TURNS_S[name], None if rank else self._surface)
            for rank, name in enumerate(watching)
            if self._surface or "boxes_3d" in kinds
        }

    @property
    def witnesses(self) -> dict[str, Witness]:
        return {name: lookout.witness for name, lookout in self._lookouts.items()}

    @contextmanager
    def completed(
        self, basic: Truth, writer: RunWriter, roles: Mapping[str, str], calibration: Calibration
    ) -> Iterator[Truth]:
        """Closes the lidar's and the radar's bags, to read their turns as replay will."""
        with ExitStack() as stack:
            bags = {}
            for name in sorted(_TURNS_S.keys() & writer.bags.keys()) if self._kinds else ():
                writer.bags[name].close()
                bag = stack.enter_context(open_run(writer.bags[name].folder))
                if bag.find_stream(roles[name]):
                    bags[name] = bag
            maps = list(self._picture_maps())
            if "scene_flow" in self._kinds and "lidar" in bags:
                mount = calibration.transform("base_link", "lidar")
                assert mount is not None
                maps += scene_flow.maps(
                    self._scene, bags["lidar"], roles["lidar"], self._start_ns, mount
                )
            if self._surface and self._viewpoints:
                first = self._viewpoints[0]
                self._surface.add_view(self._scene, first, first.frames_in(self._seconds))
            yield replace(
                basic,
                maps=maps,
                boxes_3d=self._boxes(basic, bags, roles) if "boxes_3d" in self._kinds else None,
                surface=self._surface.truth() if self._surface else None,
            )

    def _picture_maps(self) -> Iterator[MapTruth]:
        for view in self._viewpoints[:1]:
            frames = view.frames_in(self._seconds)
            truth = picture_truth.PictureTruth(self._scene, view, self._start_ns, frames)
            yield from truth.maps(self._kinds)

    def _boxes(self, basic: Truth, bags: Mapping[str, Run], roles: Mapping[str, str]) -> Box3DTruth:
        """At every frame, sweep and turn. A radar's turns alone would be too far apart."""
        stamps = [each.stamps_ns.tolist() for each in basic.boxes_2d.values()]
        if "lidar" in bags:
            stamps.append(list(bags["lidar"].stamps(roles["lidar"])))
        if not stamps:
            end_ns = self._start_ns + round(self._seconds * 1e9)
            stamps.append(list(range(self._start_ns, end_ns + 1, _BOX_STEP_NS)))
        if "radar" in bags:
            stamps.append([turn.stamp_ns for turn, _ in bags["radar"].turns(roles["radar"])])
        stamps_ns = np.array(sorted(set().union(*stamps)), np.int64)
        times_s = (stamps_ns - self._start_ns) / 1e9

        def is_seen(vessel: Body) -> NDArray[np.bool_]:
            seen = np.zeros(len(stamps_ns), np.bool_)
            for lookout in self._lookouts.values():
                seen |= lookout.saw(vessel, times_s, self._seconds)
            for camera in basic.boxes_2d.values():
                own = camera.boxes["stamp_ns"][camera.track_ids == self._scene.track_id(vessel)]
                seen |= np.isin(camera.stamps_ns[nearest(camera.stamps_ns, stamps_ns, 10**9)], own)
            return seen

        return survey.boxes_3d(self._scene, self._start_ns, stamps_ns, is_seen)
