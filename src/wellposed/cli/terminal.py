"""Results go to standard output; notes and progress to standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn
from rich.table import Table


def printable(text: str) -> str:
    """Text from a user's file, with the control characters that a terminal would obey escaped."""
    return "".join(
        char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text
    )


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def say(text: str = "", style: str | None = None) -> None:
    _console().print(printable(text), style=style, soft_wrap=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def show_table(header: list[str], rows: list[list[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(name, justify="right")
    for row in rows:
        table.add_row(*row)
    _console().print(table)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of the tasks done and their total. A log file gets a line every 30 s."""
    console = _console(stderr=True)
    columns = label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), "left"
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task, lines = bar.add_task(label, total=None), 0

        def update(done: int, total: int) -> None:
            nonlocal lines
            bar.update(task, completed=done, total=total)
            state = bar.tasks[0]
            if bar.disable and state.time_remaining and (state.elapsed or 0) > 5 + 30 * lines:
                note(f"{label}: {done / total:.0%}, about {state.time_remaining:.0f} s left")
                lines += 1

        yield update
