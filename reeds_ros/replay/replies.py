"""Reads a borrower's replies, and trusts none of them."""

from collections.abc import Sequence
from typing import Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from reeds_ros.errors import ReedsError
from reeds_ros.gpu.vulkan_gpu import opened_gpu
from reeds_ros.lending.channel import Channel, Envelope, ProtocolError
from reeds_ros.lending.protocol import Kind
from reeds_ros.tasks import Status
from reeds_ros.tasks.roles import check_lent_on_gpu

LACKS_INPUT = "it was not run, for lack of an input"  # which only the lender may say

_MAX_JSON_BYTES = 1 << 16
Reply = TypeVar("Reply", bound=BaseModel)


class InstanceError(ReedsError):
    """One instance has failed, and its process goes on."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class GpuRequest(BaseModel):
    """What a subscription says if it wants its frames on a GPU."""

    gpu: str | None = Field(default=None, pattern=r"^[0-9a-f]{32}$")
    api: Literal["vulkan", "cuda"] = "vulkan"

    def check_roles(self, roles: Sequence[str]) -> None:
        if self.gpu:
            check_lent_on_gpu(roles)

    def usable_gpu(self) -> str:
        """Raises UsageError unless the lender can reach it."""
        assert self.gpu is not None
        return opened_gpu(self.gpu).uuid


class _Failed(BaseModel):
    status: Literal["crashed", "invalid_output", "timeout"]
    reason: str = Field(max_length=2000)


def receive_reply(channel: Channel, kind: Kind) -> Envelope:
    return expected(channel.receive(), kind)


def expected(reply: Envelope, kind: Kind) -> Envelope:
    if reply.kind == kind:
        return reply
    if reply.kind != Kind.FAILED:
        raise ProtocolError(f"it sent a message of kind {reply.kind} in place of {kind.name}")
    failed = parse_reply(reply, _Failed)
    is_ours = failed.reason.startswith(LACKS_INPUT)
    raise InstanceError(Status(failed.status), "it says: " * is_ours + failed.reason)


def parse_reply(reply: Envelope, model: type[Reply]) -> Reply:
    if len(reply.body) > _MAX_JSON_BYTES:
        raise ProtocolError(f"it sent over {_MAX_JSON_BYTES} bytes of JSON")
    try:
        return model.model_validate_json(reply.body)
    except ValidationError as error:
        first = error.errors()[0]
        name = next((kind.name for kind in Kind if kind == reply.kind), reply.kind)
        place = ".".join(map(str, (name, *first["loc"])))
        raise ProtocolError(f"it broke the loan protocol in {place}: {first['msg']}") from None
