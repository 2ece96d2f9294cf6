"""Turns errors into messages and exit codes."""

import signal
import sys
from collections.abc import Callable

from reeds_ros.errors import ReedsError, UsageError


def exit_code_of(work: Callable[[], int], label: str) -> int:
    try:
        return work()
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (ReedsError, OSError) as error:
        print(f"{label}: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except MemoryError as error:
        print(f"{label}: there is not enough memory. {error}".rstrip(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{label}: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
