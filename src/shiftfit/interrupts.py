"""Ctrl-C stops the work, also where a library would swallow it, and what was finished is kept."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_AGAIN_AFTER = 0.1  # seconds, by when a callback that swallowed the interrupt has returned


@contextmanager
def interruptible() -> Iterator[None]:
    """A block in which Ctrl-C was pressed ends in `KeyboardInterrupt`, and in nothing else."""
    handler, hook, pressed, timers = signal.getsignal(signal.SIGINT), sys.unraisablehook, False, []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return

    def note(*arguments: Any) -> None:
        nonlocal pressed
        pressed = True
        handler(*arguments)
        pressed = False  # a handler of the user's chose to go on

    def repeat(lost: Any) -> None:
        """An exception cannot leave a callback from C, and compilers make many of those."""
        if lost.exc_type is not KeyboardInterrupt:
            return hook(lost)
        timers.append(threading.Timer(_AGAIN_AFTER, _thread.interrupt_main))
        timers[-1].start()

    signal.signal(signal.SIGINT, note)
    sys.unraisablehook = repeat
    try:
        yield
    except Exception:
        if not pressed:
            raise
    finally:
        for timer in timers:
            timer.cancel()
        signal.signal(signal.SIGINT, handler)
        sys.unraisablehook = hook
    if pressed:
        raise KeyboardInterrupt


@contextmanager
def keeping(result: Any) -> Iterator[None]:
    """Whatever goes wrong in this block carries the draws with it, as they may have taken hours."""
    try:
        yield
    except BaseException as error:
        error.result = result  # type: ignore[attr-defined]
        error.add_note("The draws are kept as this exception's `result`: at a prompt, sys.last_value.result.")
        raise
