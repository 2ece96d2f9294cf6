"""One camera as a video, with each frame shown at its own time."""

from pathlib import Path

import av

from reeds_ros.errors import DataError
from reeds_ros.export import h264
from reeds_ros.export.footage import only_footage
from reeds_ros.export.selection import Selection


def write_mp4(selection: Selection, path: Path) -> None:
    footage, count = only_footage(selection, viewing=True), 0
    try:
        # By its absolute path, or FFmpeg would take a name with a colon for a protocol.
        with av.open(str(path.absolute()), "w", "mp4", {"movflags": "+faststart"}) as file:
            stream = file.add_stream("libx264")
            assert isinstance(stream, av.VideoStream)
            h264.configure(stream.codec_context, footage)
            stream.time_base = h264.TIME_BASE
            file.start_encoding()
            for shot, packet in h264.packets(stream.codec_context, footage):
                packet.stream = stream
                # Only the last frame's counts: the others last until the next.
                packet.duration = max(1, round(1 / (footage.rate_hz or 1) / h264.TIME_BASE))
                file.mux(packet)
                selection.reached(shot.log_time_ns)
                count += 1
    except av.FFmpegError as error:
        raise DataError(path.name, f"cannot be written: {error.strerror}") from error
    if not count:
        raise selection.nothing_to_export("frames at this rate in this span")
    width, height = h264.coded_size(footage)
    selection.report.written[footage.stream.topic] = f"{count} frames, {width}x{height} lossy H.264"
