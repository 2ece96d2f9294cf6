"""Copies a run with its coded frames in another codec, and proves that nothing changed."""

import shutil
from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xxhash

from reeds_ros.codec import CODECS, FrameFormat
from reeds_ros.errors import DataError, ReedsError, UsageError, suggest
from reeds_ros.log import messages
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.bags import Bag, open_own_bag
from reeds_ros.log.camera_writer import FrameCoder
from reeds_ros.log.files import BufferPool, new_folder, sync_tree
from reeds_ros.log.frames import FrameDecoder, StoredFrame
from reeds_ros.log.messages import ENCODED_FRAME, GAP, GAPS_TOPIC, Definition
from reeds_ros.log.offload_plan import same_bytes
from reeds_ros.log.pictures import Pixels
from reeds_ros.log.run import Run
from reeds_ros.log.run_writer import create_run
from reeds_ros.log.streams import Message
from reeds_ros.log.verify import verify_bag
from reeds_ros.log.versions import check_version

_DIGEST_BYTES = 16
_NewCoder = Callable[[FrameFormat], FrameCoder]


def transcode(
    run: Run,
    out: Path,
    codec: str,
    progress: Callable[[float], None] | None = None,
    *,
    nvenc: bool = False,
) -> int:
    """Makes the run `out`, and returns how many frames were coded anew.

    A run keeps its content ids. A plain bag has none, and becomes a run.
    """
    if codec not in CODECS:
        raise UsageError(f"there is no codec {codec!r}; {suggest(codec, CODECS)}")
    if out.resolve().is_relative_to(run.path.resolve()) and not out.exists():
        raise UsageError(f"{out} is inside {run.path}; put the copy elsewhere")
    job = _Transcoder(run, partial(FrameCoder, codec, nvenc=nvenc), progress)
    if run.revision is None:
        _from_plain_bag(job, out)
    else:
        _from_run(job, out)
    return job.frames


def _from_run(job: "_Transcoder", out: Path) -> None:
    run = job.run
    for version in (*run._calibrations, *run._truths, *run._labels):
        check_version(version)
    with new_folder(out) as folder:
        _copy(run.path, folder, leave_out=run.path / "bags")
        (folder / "bags").mkdir()
        for bag in run._bags:
            target = folder / "bags" / bag.path.name
            if _coded_topics(bag):
                job.rewrite(bag, bag.streams.keys(), BagWriter(target))
            else:
                _copy(bag.path, target)
                _check_copy(bag, target)
        sync_tree(folder)  # people delete the source next
        for path in run.path.iterdir():
            if path.name != "bags" and not same_bytes(path, folder / path.name):
                raise DataError(path, "its copy was read back wrong, so no copy was made")


def _from_plain_bag(job: "_Transcoder", out: Path) -> None:
    [bag] = job.run._bags
    if not bag.manifest and any(stream.type == GAP for stream in bag.streams.values()):
        raise UsageError(f"{bag.path} records gaps of a run; transcode that run instead")
    further = _coded_topics(bag)[1:]
    with create_run(out, calibration=job.run.calibration, run_id=job.run.id) as writer:
        job.rewrite(bag, bag.streams.keys() - further, writer.bag("main"))
        for topic in further:
            job.rewrite(bag, {topic}, writer.topic_bag(topic))
        sync_tree(writer.bag("main").folder.parent)


class _Transcoder:
    def __init__(
        self, run: Run, new_coder: _NewCoder, progress: Callable[[float], None] | None
    ) -> None:
        self.run = run
        self._new_coder = new_coder
        self._progress = progress
        self._steps = 0
        coded = [run.streams[t] for t in {t for bag in run._bags for t in _coded_topics(bag)}]
        self.frames = sum(stream.messages for stream in coded)
        for stream in coded:  # a depth that the codec lacks is refused before any work is done
            new_coder(run.frame_format(stream.topic))

    def rewrite(self, bag: Bag, topics: Set[str], writer: BagWriter) -> None:
        """`topics` include at most one stream of coded frames."""
        source = Run(bag.path, [bag], None)
        for topic in sorted(topics):
            entry = bag.manifest.streams[topic] if bag.manifest else None
            type_name = bag.streams[topic].type
            writer.add_stream(
                topic,
                type_name,
                latched=bool(entry and entry.latched),
                definition=stored_definition(source, type_name),
            )
            if entry and type_name == ENCODED_FRAME:
                writer.set_content_hash(topic, entry.content_hash)
        topic = next((topic for topic in _coded_topics(bag) if topic in topics), "")
        recoder = _Recoder(source, topic, self._new_coder) if topic else None
        writer.recovered = bool(bag.manifest and bag.manifest.recovered)
        # In the order of writing, each gap comes just where its loss was.
        for message in bag.messages_as_stored() if bag.manifest else bag.messages(topics):
            if recoder and message.topic == topic:
                recoder.write(message, writer, find_gaps=not bag.manifest)
                self._step()
            elif (message.topic, message.type) == (GAPS_TOPIC, GAP):
                _copy_gap(message, writer)
            else:
                writer.write(message.topic, message.type, message.stamp_ns, message.data)
        content_id = writer.close()
        if bag.manifest and content_id != bag.manifest.content_id:
            raise DataError(bag.path, "its messages are not those that its content id names")
        written = open_own_bag(writer.folder, BufferPool())
        verify_bag(written)
        if recoder:
            self._prove(written, topic, recoder.digests)

    def _prove(self, written: Bag, topic: str, expected: bytearray) -> None:
        """Decodes what is now on the disk."""
        for number, (frame, samples) in enumerate(_decoded(written, topic)):
            if not expected.startswith(_digest(frame, samples), number * _DIGEST_BYTES):
                raise ReedsError(
                    f"{topic} at {frame.message.stamp_ns} ns: {frame.codec} did not give back the "
                    "frame that it was given, so no copy was made"
                )
            self._step()

    def _step(self) -> None:
        self._steps += 1
        if self._progress:
            self._progress(self._steps / (2 * self.frames))


class _Recoder:
    """Codes one stream anew, and keeps a digest of each frame as it was."""

    def __init__(self, source: Run, topic: str, new_coder: _NewCoder) -> None:
        self.digests = bytearray()
        self._decoder = FrameDecoder.of(source, topic)
        self._coder = new_coder(self._decoder.format)
        self._samples = self._decoder.empty()
        self._previous: tuple[int, int] | None = None

    def write(self, message: Message, writer: BagWriter, *, find_gaps: bool) -> None:
        frame, stamp_ns = self._decoder.parse(message), message.stamp_ns
        _decode_samples(self._decoder, frame, self._samples)
        self.digests += _digest(frame, self._samples)
        if find_gaps and self._previous and (lost := frame.sequence - self._previous[0] - 1) > 0:
            span_ns = (self._previous[1], stamp_ns)
            writer.write_gap(message.topic, message.type, span_ns, lost, "skipped sequence numbers")
        self._previous = (frame.sequence, stamp_ns)
        parts, key_frame = self._coder.encode(stamp_ns, self._samples, frame._fields)
        writer.write_parts(message.topic, message.type, stamp_ns, parts, key_frame=key_frame)


def _coded_topics(bag: Bag) -> list[str]:
    return [t for t, s in bag.streams.items() if s.type == ENCODED_FRAME and s.messages]


def _copy_gap(message: Message, writer: BagWriter) -> None:
    try:
        writer.copy_gap(message.stamp_ns, message.data)
    except ValueError as error:
        raise message.error(str(error)) from error


def stored_definition(source: Run, type_name: str) -> Definition:
    stored = source._definition(type_name)
    if stored and stored.encoding != "ros1msg":
        return stored
    try:
        return messages.definition_in(source._store(type_name), type_name)
    except ValueError as error:
        raise DataError(source.path, str(error)) from error


def _decoded(bag: Bag, topic: str) -> Iterator[tuple[StoredFrame, Pixels]]:
    run = Run(bag.path, [bag], None)
    decoder = FrameDecoder.of(run, topic)
    samples = decoder.empty()
    for message in run.messages([topic]):
        frame = decoder.parse(message)
        _decode_samples(decoder, frame, samples)
        yield frame, samples


def _decode_samples(decoder: FrameDecoder, frame: StoredFrame, samples: Pixels) -> None:
    decoder.decode(frame, samples)
    np.right_shift(samples, 8 * samples.itemsize - decoder.format.bit_depth, out=samples)


def _digest(frame: StoredFrame, samples: Pixels) -> bytes:
    """Of the samples, the log time, and every field that does not describe the coding."""
    nothing = np.empty(0, np.uint8)
    kept = replace(frame._fields, codec="", codec_config=nothing, key_frame=True, data=nothing)
    digest = xxhash.xxh3_128(frame.message.stamp_ns.to_bytes(8, "little"))
    digest.update(messages.serialize(kept))
    digest.update(samples.data)
    return digest.digest()


def _copy(source: Path, target: Path, leave_out: Path | None = None) -> None:
    """Not the permissions: the copy of a read-only run must take bags, and go if the work fails."""
    target.mkdir(exist_ok=True)
    for path in source.iterdir():
        if not path.is_dir():
            shutil.copyfile(path, target / path.name)
        elif path != leave_out:
            _copy(path, target / path.name)


def _check_copy(source: Bag, copy: Path) -> None:
    try:
        verify_bag(open_own_bag(copy, BufferPool()))
    except DataError:
        verify_bag(source)  # the fault is most likely here, and the copy is about to be removed
        raise
