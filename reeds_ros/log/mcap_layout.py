"""The few MCAP records that are packed by hand, because the `mcap` library copies every payload."""

import struct

from mcap.data_stream import RecordBuilder
from mcap.records import McapRecord

MAGIC = b"\x89MCAP0\r\n"

# Opcode and the length of the rest.
RECORD = struct.Struct("<BQ")
# RECORD, then channel, sequence, log time and publish time.
MESSAGE = struct.Struct("<BQHIQQ")
# RECORD, then start time, end time, size, CRC and the length of the compression's name.
CHUNK = struct.Struct("<BQQQQII")
# With no compression: CHUNK, then the size again.
CHUNK_HEAD_BYTES = CHUNK.size + 8
# RECORD, then channel and the length of the entries.
INDEX = struct.Struct("<BQHI")
# Log time and offset in the chunk.
INDEX_ENTRY = struct.Struct("<QQ")
# RECORD, then the CRC of all that is before it.
DATA_END = struct.Struct("<BQI")
# RECORD, then the summary's offset, its own index's offset and its CRC, then MAGIC.
FOOTER = struct.Struct("<BQQQI8s")
FOOTER_CHECKED_BYTES = FOOTER.size - 4 - len(MAGIC)

LIBRARY = "reeds_ros"
MAX_CHUNK_BYTES = 1 << 31
MAX_MESSAGE_BYTES = MAX_CHUNK_BYTES - MESSAGE.size


def packed(*items: McapRecord) -> bytes:
    builder = RecordBuilder()
    for item in items:
        item.write(builder)
    return bytes(builder.end())  # type: ignore[no-untyped-call]
