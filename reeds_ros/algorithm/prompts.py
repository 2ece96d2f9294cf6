"""What a callback is given for the role `prompt`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from std_msgs.msg import Header

from reeds_ros.algorithm.loans import Frame

if TYPE_CHECKING:
    from reeds_ros import msg


class Prompt:
    """One question. Answer it with `publish(message, prompt=prompt)`.

    A task fills only the attributes that it needs.

    Attributes:
        id: The question's name.
        frames: The frames that it is about, oldest first, lent as any others are.
        text: A question, or a phrase that refers to something in the picture.
        labels: The classes to look for.
        pixels_px: (N, 2): x and y at this preset. The first pixel's centre is (0, 0).
        past_s, past_m: (N,) and (N, 3): a vessel's track in a fixed frame, timed from now.
        ahead_s: (M,): the times to forecast it for.
        header: Its stamp is that of no other prompt, and is what ties an answer to it.
    """

    def __init__(self, message: "msg.Prompt", frames: Sequence[Frame]) -> None:
        self.id: str = message.id
        self.frames = tuple(frames)
        self.text: str = message.text
        self.labels: tuple[str, ...] = tuple(message.labels)
        self.pixels_px = np.array(message.pixels_px).reshape(-1, 2)
        self.past_s = np.array(message.past_s)
        self.past_m = np.array(message.past_m).reshape(-1, 3)
        self.ahead_s = np.array(message.ahead_s)
        self.header: Header = message.header
