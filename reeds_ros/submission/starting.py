"""The sandbox in which one instance of a submission runs."""

from dataclasses import replace
from pathlib import Path

from reeds_ros.replay.plan import Algorithm
from reeds_ros.replay.programs.description import SUFFIXES, read_program
from reeds_ros.replay.programs.launching import APART, Place, launch_of
from reeds_ros.sandbox.box import Box
from reeds_ros.sandbox.gpus import DESCRIPTIONS, assigned_gpu
from reeds_ros.submission.layout import HOME, Layout
from reeds_ros.submission.store import Store

_INIT_PID = 1


class Starter:
    """Making one unpacks what is not yet unpacked, which can take minutes.

    `turn` decides which GPU it gets, if it asks for one.
    """

    def __init__(self, algorithm: Algorithm, turn: int = 0) -> None:
        boxed = algorithm.boxed
        assert boxed is not None
        store, spec = Store(Path(boxed.store)), algorithm.spec
        self._limits = boxed.limits
        self._layout = Layout(store, boxed.weights, boxed.rootfs, boxed.limits)
        self._mounts, self._program = dict(self._layout.mounts), None
        self.gpu = assigned_gpu(turn) if boxed.has_gpu else None
        if boxed.has_gpu and DESCRIPTIONS.is_dir():
            self._mounts[str(DESCRIPTIONS)] = DESCRIPTIONS
        if boxed.artefact:
            self._mounts[HOME] = tree = store.tree(boxed.artefact, boxed.limits)
            if spec.endswith(SUFFIXES):
                self._program = read_program(tree / spec, algorithm.parameters, within=tree)
        is_file = spec.endswith(SUFFIXES) or spec.rpartition(":")[0].endswith(".py")
        self._algorithm = replace(algorithm, spec=f"{HOME}/{spec}") if is_file else algorithm

    def box(self, socket_fd: int, timeout_s: float) -> Box:
        place = Place(_INIT_PID, APART, Path("/tmp"), self._layout.enter, HOME)
        launch = launch_of(self._algorithm, self._program, socket_fd, place, timeout_s)
        folder = str(launch.folder or (HOME if HOME in self._mounts else "/tmp"))
        may_nest = self._layout.has_image
        return Box(
            launch.words,
            self._limits,
            self._mounts,
            launch.variables,
            folder,
            may_nest=may_nest,
            devices=self.gpu.devices if self.gpu else {},
        )
