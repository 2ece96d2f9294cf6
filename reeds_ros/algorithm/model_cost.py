"""Counts the PyTorch modules that an instance runs, by giving it its last inputs once more.

That happens after the run, so no timed step has a hook or a counter in it, and whatever the
answer needs is seen: it does not matter where a module is kept, or when it was made.
"""

import copy
import mmap
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from reeds_ros.algorithm.awaiting import call
from reeds_ros.algorithm.loans import Cloud, Frame, Turn
from reeds_ros.algorithm.node import AlgorithmNode, Wiring
from reeds_ros.algorithm.prompts import Prompt
from reeds_ros.gpu.borrowing import VulkanPixels
from reeds_ros.gpu.dlpack import DevicePixels
from reeds_ros.tasks import Model

_LENT: dict[type, str] = {Frame: "pixels", Cloud: "points", Turn: "echoes"}
_PRECISIONS = {"float64": "fp64", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}


class ModelWatch:
    """Make it right after the node, before anything reads the node's requests."""

    def __init__(self, node: AlgorithmNode) -> None:
        self._wiring = next(each for each in vars(node).values() if isinstance(each, Wiring))
        self._last_calls: dict[int, tuple[Callable[..., object], list[object]]] = {}
        requests = self._wiring.requests
        for number, request in enumerate(requests):
            requests[number] = replace(request, callback=self._noting(number, request.callback))

    def describe(self) -> dict[str, object] | None:
        """The fields of a Model, or None if no PyTorch module runs. Call it after the last step."""
        model = _count(self._repeat_last_calls) if self._last_calls else None
        return asdict(model) if model else None

    def _noting(self, number: int, callback: Callable[..., object]) -> Callable[..., object]:
        def note(arguments: tuple[object, ...]) -> None:
            self._last_calls.pop(number, None)  # to keep them in the order of arrival
            self._last_calls[number] = callback, list(map(_unlent, arguments))

        def noted(*arguments: object) -> object:
            if "torch" in sys.modules:
                note(arguments)
                return callback(*arguments)
            result = callback(*arguments)
            if "torch" in sys.modules:  # this step imported it, and may be the only one
                note(arguments)
            return result

        return noted

    def _repeat_last_calls(self) -> None:
        outbox = self._wiring.outbox
        outbox.packed, outbox.size_bytes = [], 0
        try:
            for callback, arguments in self._last_calls.values():
                call(callback, *arguments)
        finally:
            outbox.packed = None


def _unlent(argument: object) -> object:
    """The same input without its loan. Its slot may come to hold a later one of that stream."""
    if isinstance(argument, Prompt):
        argument = copy.copy(argument)
        vars(argument)["frames"] = tuple(map(_unlent, argument.frames))
    elif name := _LENT.get(type(argument)):
        argument = copy.copy(argument)
        setattr(argument, name, _alias(getattr(argument, name, None)))
    return argument


def _alias(array: Any) -> object:  # noqa: ANN401
    """A loan lasts as long as its array, of which this is no view."""
    if isinstance(array, DevicePixels | VulkanPixels):
        return copy.copy(array)
    if not isinstance(pool := getattr(array, "base", None), mmap.mmap):
        return None  # the callback has put something else in its place
    offset = array.ctypes.data - np.frombuffer(pool, np.uint8).ctypes.data
    return np.ndarray(array.shape, array.dtype, pool, offset)


def _count(work: Callable[[], None]) -> Model | None:
    import torch
    from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

    modules: dict[int, Any] = {}
    precisions: Counter[str] = Counter()

    def note(module: Any, _: object, output: Any) -> None:  # noqa: ANN401
        modules[id(module)] = module
        # Under autocast, only a layer's output tells how it was computed.
        weights = sum(each.numel() for each in module.parameters(recurse=False))
        if weights and torch.is_tensor(output) and output.is_floating_point():
            precisions[str(output.dtype)] += weights

    # Older counters have no formula for the processor's attention, or for a fused transformer.
    attention = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    formulas = {attention: lambda query, key, value, *_, **__: sdpa_flop_count(query, key, value)}
    was_fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with (
            torch.nn.modules.module.register_module_forward_hook(note),
            FlopCounterMode(display=False, custom_mapping=formulas) as counter,
        ):
            work()
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fused)

    weights = {id(each): each for module in modules.values() for each in module.parameters()}
    if not weights:
        return None
    largest = max(weights.values(), key=lambda each: each.numel())
    dtype = max(precisions, key=precisions.__getitem__, default=str(largest.dtype))
    dtype, device = dtype.removeprefix("torch."), largest.device
    return Model(
        source="counted",
        parameters_m=sum(each.numel() for each in weights.values()) / 1e6,
        flops_g=counter.get_total_flops() / 1e9 or None,  # it sees only this thread's work
        precision=_PRECISIONS.get(dtype, dtype),
        device=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
    )
