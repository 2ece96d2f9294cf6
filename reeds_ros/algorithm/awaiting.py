"""Runs a callback, plain or async, to its end."""

import asyncio
import types
from collections.abc import Awaitable, Callable, Generator
from functools import cache

_POLL_S = 0.0002


def call(callback: Callable[..., object], *arguments: object) -> None:
    result = callback(*arguments)
    if result is not None and isinstance(result, Awaitable):
        _finish(result)


def _finish(awaitable: Awaitable[object]) -> None:
    """Callbacks may await asyncio's futures and rclpy's alike."""

    async def step() -> None:
        await _bridged(awaitable)

    _loop().run_until_complete(step())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()


@types.coroutine
def _bridged(awaitable: Awaitable[object]) -> Generator[object, None, None]:
    steps = awaitable.__await__()
    try:
        awaited = next(steps)
        while True:
            try:
                if asyncio.isfuture(awaited):
                    yield awaited
                else:  # An rclpy future, which cannot wake asyncio: leave the core to its thread.
                    yield from asyncio.sleep(_POLL_S).__await__()
            except BaseException as error:  # noqa: BLE001 - such as a cancellation; it is passed on
                awaited = steps.throw(error)
            else:
                awaited = next(steps)
    except StopIteration:
        return
