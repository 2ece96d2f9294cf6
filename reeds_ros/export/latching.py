"""The topics that were offered as transient-local, which an export keeps so."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

from mcap.exceptions import McapError
from mcap.reader import SeekingReader

from reeds_ros.errors import DataError
from reeds_ros.log import Run, Stream
from reeds_ros.log.bag_metadata import METADATA_FILE, offers_latched, read_information
from reeds_ros.log.messages import TF_MESSAGE, message_class, serialize


def latched_topics(run: Run) -> set[str]:
    """Of a plain bag, only metadata.yaml and a lone MCAP file's summary are asked."""
    latched = set()
    for bag in run._bags:
        if bag.manifest:
            latched |= {topic for topic, entry in bag.manifest.streams.items() if entry.latched}
        elif not bag.flaws:
            latched |= {topic for topic, qos in _offers(bag.path) if offers_latched(qos)}
    return latched


def held_before(run: Run, stream: Stream, start_ns: int) -> bytes | memoryview | None:
    """What a late subscriber would get: the last message, or each frame's last transform."""
    earlier = run.messages([stream.topic], None, start_ns - 1)
    if stream.type != TF_MESSAGE:
        return next((last.data for last in deque(earlier, maxlen=1)), None)
    latest = {
        each.child_frame_id.removeprefix("/"): each
        for message in earlier
        for each in run.deserialize(message).transforms
    }
    return serialize(message_class(TF_MESSAGE)(list(latest.values()))) if latest else None


def _offers(path: Path) -> Iterator[tuple[str, object]]:
    if (path / METADATA_FILE).exists():
        for entry in read_information(path).topics_with_message_count or []:
            yield entry.topic_metadata.name, entry.topic_metadata.offered_qos_profiles
    elif path.suffix == ".mcap" and path.is_file():
        try:
            with path.open("rb") as file:
                summary = SeekingReader(file).get_summary()
        except McapError as error:
            raise DataError(path, f"its summary cannot be read: {error}") from error
        for channel in summary.channels.values() if summary else ():
            yield channel.topic, channel.metadata.get("offered_qos_profiles")
