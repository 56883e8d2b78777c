"""Ctrl-C and SIGTERM always end a run as a failure. Lightning's Trainer alone would exit 1 silently, and exit 0."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Terminated(SystemExit):
    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


@contextmanager
def stoppable() -> Iterator[None]:
    """Raise KeyboardInterrupt or Terminated on a signal, whatever the code within makes of it."""
    received: list[BaseException] = []

    def stop(number: int, _: object) -> None:
        received.append(KeyboardInterrupt() if number == signal.SIGINT else Terminated())
        raise received[-1]

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, stop) for number in numbers if signal.getsignal(number) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        if received:
            raise received[0] from None
