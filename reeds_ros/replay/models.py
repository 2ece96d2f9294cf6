"""Asks a borrower, after the run, what its instances' models cost."""

from typing import Annotated

from pydantic import BaseModel, Field

from reeds_ros.errors import printable
from reeds_ros.lending.protocol import Kind
from reeds_ros.replay.borrower import FATAL, Borrower
from reeds_ros.replay.replies import InstanceError
from reeds_ros.replay.seats import Seat
from reeds_ros.tasks import Model

_Cost = Annotated[float, Field(ge=0, le=1e12)]
_Name = Annotated[str, Field(max_length=100, pattern=r"^[^\p{C}]*$")]


class _Described(BaseModel):
    parameters_m: _Cost | None = None
    flops_g: _Cost | None = None
    precision: _Name | None = None
    device: _Name | None = None


def ask_models(borrower: Borrower) -> dict[Seat, Model]:
    """Those that it has counted. The answers stand whatever it does now, so nothing fails here."""
    models: dict[Seat, Model] = {}
    for seat in borrower.live_seats() if borrower.describes else ():
        try:
            borrower.tell(Kind.DESCRIBE, {"instance": seat.number})
            fields = borrower.expect(Kind.DESCRIBED, _Described).model_dump(exclude_none=True)
        except (*FATAL, InstanceError) as error:
            seat.remarks["model"] = f"its model was not counted: {printable(str(error))}"
            if not isinstance(error, InstanceError):
                break
        else:
            models |= {seat: Model("counted", **fields)} if fields else {}
    return models
