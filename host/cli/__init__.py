"""The `hookhost` command."""

import gc
import os
import sys


def main() -> None:
    """Whatever goes wrong, the user gets one line and a telling exit status."""
    # What is imported, and what a session holds, stays to the end. Looking for garbage in it would only cost time.
    gc.disable()
    _open_closed_streams()
    import typer

    from ..errors import ConfigError, HookhostError, describe
    from .app import command_for
    from .screen import say

    try:
        command = command_for(sys.argv[1:])
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()
        status = command()
        sys.stdout.flush()
    except typer.TyperException as error:
        say(f"hookhost: {' '.join(error.format_message().split())}")
        status = error.exit_code
    except typer.Abort, KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        status = 1
    except (HookhostError, OSError) as error:
        say(f"hookhost: {describe(error)}")
        status = 2 if isinstance(error, ConfigError) else 1
    sys.exit(status)


def _open_closed_streams() -> None:
    """As after `2>&-`. Or the next file that is opened, such as a session's, would take the stream's place."""
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.set_inheritable(nothing := os.open(os.devnull, os.O_RDWR), True)  # it gets the lowest free number
            setattr(sys, name, os.fdopen(nothing, "w" if fd else "r", encoding="utf-8"))
