"""The node around a plain function, a callable object, or a class of such objects."""

import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar

from rcl_interfaces.msg import ParameterDescriptor

from reeds_ros.algorithm.answers import Asked, Value
from reeds_ros.algorithm.conventions import Caller
from reeds_ros.algorithm.node import AlgorithmNode
from reeds_ros.algorithm.pickles import separate_copy
from reeds_ros.errors import UsageError

Function = Callable[..., Any]

_OF_THE_NODE = ("use_sim_time", "preset", "start_type_description_service")
_ANY = inspect.signature(lambda *_: None)


def function_node(function: Function, task: str, name: str) -> type[AlgorithmNode]:
    """The function may have the attributes `encoding`, and `cores` and `declared` as a node has."""
    attributes = {
        "task": task,
        "cores": getattr(function, "cores", 1),
        "declared": getattr(function, "declared", {}),
        "function": staticmethod(function),
    }
    return type(name, (FunctionNode,), attributes)


class FunctionNode(AlgorithmNode):
    function: ClassVar[Function]
    _first: ClassVar["FunctionNode | None"] = None

    def __init__(self, **options: Any) -> None:  # noqa: ANN401
        super().__init__("function", **options)
        self._function = self._own_function()
        signature = _signature(self._function)
        self._caller = caller = Caller(self.task, list(signature.parameters))
        names = _keywords(signature, len(caller.inputs))
        self._extras = [name for name in names if name in caller.extras]
        self._given = self._declare(signature, len(caller.inputs), self._extras)
        keywords = dict.fromkeys([*self._extras, *self._given])
        try:
            signature.bind(*caller.inputs, **keywords)
        except TypeError as error:
            raise UsageError(
                f"{self.task} calls it with ({', '.join(caller.inputs)}), but: {error}. It may "
                f"also take {', '.join(caller.extras)}, and parameters that have a value"
            ) from None
        encoding = getattr(self._function, "encoding", "rgb8")
        roles = caller.roles if len(caller.roles) > 1 else caller.roles[0]
        self.create_loaned_subscription(roles, self._on_input, encoding=encoding)
        self._results = self.create_result_publisher()

    def destroy_node(self) -> None:
        if type(self)._first is self:
            type(self)._first = None
        super().destroy_node()

    def _own_function(self) -> Function:
        """Every instance is made before any step, so the original is still as it was given."""
        kind = type(self)
        if isinstance(given := kind.function, type):
            signature = _signature(given)
            parameters = self._declare(signature, 0, ())
            try:
                signature.bind(**parameters)
            except TypeError as error:
                raise UsageError(f"{given.__name__} is made with its parameters: {error}") from None
            made: Function = given(**parameters)
            return made
        if kind._first is None:
            kind._first = self
            return given
        return separate_copy(given)

    def _declare(
        self, signature: inspect.Signature, inputs: int, extras: Collection[str]
    ) -> dict[str, object]:
        """Declares its keywords as ROS parameters, and returns those that were given a value."""
        names = _keywords(signature, inputs)
        if any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
            names += [name for name in self._parameter_overrides if not name.startswith("inputs.")]
        values = {}
        for name in names:
            if name not in (*extras, *_OF_THE_NODE) and not self.has_parameter(name):
                descriptor = ParameterDescriptor(dynamic_typing=True)
                values[name] = self.declare_parameter(name, None, descriptor).value
        return {name: value for name, value in values.items() if value is not None}

    def _on_input(self, *given: object) -> Awaitable[None] | None:
        if (asked := self._caller.ask(given, self._extras)) is None:
            return None
        inputs = (asked.inputs[name] for name in self._caller.inputs)
        extras: Mapping[str, object] = {name: asked.inputs[name] for name in self._extras}
        value = self._function(*inputs, **extras, **self._given)
        if inspect.isawaitable(value):
            return self._publish_awaited(value, asked, given)
        self._publish(value, asked, given)
        return None

    async def _publish_awaited(
        self, value: Awaitable[Value], asked: Asked, given: Sequence[Any]
    ) -> None:
        self._publish(await value, asked, given)

    def _publish(self, value: Value, asked: Asked, given: Sequence[Any]) -> None:
        answering = {"prompt": given[0]} if self._caller.is_prompted else {}
        for message in self._caller.messages(value, asked):
            self._results.publish(message, **answering)


def _signature(function: Function) -> inspect.Signature:
    if not callable(function):
        raise UsageError(f"a {type(function).__name__} cannot be called: give it a __call__ method")
    try:
        return inspect.signature(function)
    except ValueError:  # compiled functions may have none
        return _ANY


def _keywords(signature: inspect.Signature, inputs: int) -> list[str]:
    """The names that can still be given after so many positional arguments."""
    return [
        name
        for number, (name, each) in enumerate(signature.parameters.items())
        if each.kind is each.KEYWORD_ONLY
        or (each.kind is each.POSITIONAL_OR_KEYWORD and number >= inputs)
    ]
