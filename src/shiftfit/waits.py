"""A wait of over two seconds says what it is for."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_PATIENCE, _GLANCE = 2.0, 0.25  # seconds before anything is said, and between looks at what is going on
_activities: list[list[str | None]] = []  # of all threads, the latest last. None asks for silence.


@contextmanager
def doing(what: str, show: bool = True) -> Iterator[None]:
    """The clock is that of the outermost block, so short waits add up. Without `show` no inner block speaks."""
    entry, finished = [what if show else None], threading.Event()
    _activities.append(entry)
    if show and _activities[0] is entry:
        threading.Thread(target=_watch, args=(finished,), daemon=True).start()
    try:
        yield
    finally:
        finished.set()
        _activities.remove(entry)


def _watch(finished: threading.Event) -> None:
    said, pause = {""}, _PATIENCE
    while not finished.wait(pause):
        texts, pause = [text for [text] in list(_activities)], _GLANCE
        if texts and None not in texts and texts[-1] not in said:
            said, pause = said | {str(texts[-1])}, _PATIENCE
            print(f"shiftfit: {texts[-1]}", file=sys.stderr, flush=True)


@contextmanager
def progress(what: str, total: int, show: bool) -> Iterator[Callable[[int], None]]:
    """A function to call with each amount done. A bar appears only if the work turns out to be long."""
    began, done, bar = time.monotonic(), 0, None
    with ExitStack() as stack:

        def advance(amount: int) -> None:
            nonlocal done, bar
            done += amount
            if show and bar is None and done < total and time.monotonic() - began > _PATIENCE:
                from rich.console import Console
                from rich.progress import MofNCompleteColumn, Progress

                columns = (*Progress.get_default_columns(), MofNCompleteColumn())
                bar = stack.enter_context(Progress(*columns, console=Console(stderr=True)))
                bar.add_task(what, total=total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

        yield advance
