"""The `wellposed` command: arguments, progress and exit codes."""

import atexit
import gc
import io
import os
import signal
import sys

from wellposed.cli.arguments import parser


def _is_interrupt(error: BaseException | None) -> bool:
    """Ctrl-C during a compiled kernel surfaces as the cause of a SystemError."""
    return isinstance(error, KeyboardInterrupt) or (
        error is not None and _is_interrupt(error.__cause__)
    )


def main(arguments: list[str] | None = None) -> int:
    """Exit codes: 0 for success, 1 for bad input, 2 for bad usage, 130 for Ctrl-C."""
    options = parser().parse_args(arguments)
    atexit.register(gc.freeze)  # a last search for cycles would take half a second
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    try:
        from wellposed.cli import commands  # slow, so not before --help has had its turn

        commands.run(options)
    except (KeyboardInterrupt, SystemError) as error:
        if not _is_interrupt(error):
            raise
        is_study = options.command in ("select", "fit", "demo")
        print("Stopped." + " The same command goes on from here." * is_study, file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, ImportError, MemoryError) as error:
        from wellposed.cli.terminal import printable

        print(f"error: {printable(str(error) or 'not enough memory')}", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0
