"""`reeds transcode`: copies a run with its frames in another lossless codec."""

import argparse
from pathlib import Path

from reeds_ros.cli.terminal import progress_bar
from reeds_ros.codec import CODECS
from reeds_ros.log import open_run
from reeds_ros.log.transcode import transcode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run, or a plain bag")
    parser.add_argument("out", type=Path, metavar="OUT", help="the folder to create")
    parser.add_argument("--codec", required=True, choices=list(CODECS), help="the copy's codec")
    parser.add_argument("--nvenc", action="store_true", help="code hevc on an NVIDIA card")


def run(arguments: argparse.Namespace) -> int:
    with open_run(arguments.run) as source, progress_bar("Transcoding") as progress:
        frames = transcode(source, arguments.out, arguments.codec, progress, nvenc=arguments.nvenc)
    if frames:
        print(f"Coded {frames} frames as {arguments.codec}, and decoded them to the same samples.")
    else:
        print("No stream holds coded frames. JPEG, PNG and raw pictures are copied as they are.")
    with open_run(arguments.out) as copy:
        print(f"Wrote {arguments.out}, with revision {copy.revision}")
    return 0
