"""The pools that one connection has been given."""

import json

from reeds_ros.gpu.borrowing import BorrowedGpuPool, borrowed_gpu_pool
from reeds_ros.lending.channel import Envelope
from reeds_ros.lending.pool import BorrowedPool
from reeds_ros.lending.protocol import Kind


class Pools(dict[int, BorrowedPool | BorrowedGpuPool]):
    def take(self, request: Envelope) -> None:
        """A POOL or a SLOT."""
        fields = json.loads(request.body)
        if request.kind == Kind.SLOT:
            pool = self[fields["pool"]]
            assert isinstance(pool, BorrowedGpuPool)
            pool.add_slot(fields, request.fds[0])
        elif "gpu" in fields:
            self[fields["pool"]] = borrowed_gpu_pool(fields)
        else:
            self[fields["pool"]] = BorrowedPool(request.fds[0], fields["slot_bytes"])
