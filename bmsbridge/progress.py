"""Progress and time left, on standard error, for work that turns out to be long."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_LOG_LINES = 15.0


@contextlib.contextmanager
def progress_bar(
    label: str, total: float, *, done: float = 0, show: bool = True
) -> Iterator[Callable[[float], None]]:
    """Yield ``advance(amount)``. Work that ends within two seconds prints nothing."""
    started = time.monotonic()
    next_update = started + _QUIET_SECONDS
    in_place = sys.stderr.isatty() or "ipykernel" in sys.modules
    resumed_at = done
    drawn = False

    def advance(amount: float) -> None:
        nonlocal done, next_update, drawn
        done += amount
        now = time.monotonic()
        if not show or now < next_update or done <= resumed_at:
            return
        left = max(total - done, 0) * (now - started) / (done - resumed_at)
        line = f"{label}: {done / total:4.0%}, {datetime.timedelta(seconds=round(left))} left"
        print(f"\r{line}  " if in_place else f"{line}\n", end="", file=sys.stderr, flush=True)
        next_update = now + (0.2 if in_place else _SECONDS_BETWEEN_LOG_LINES)
        drawn = in_place

    try:
        yield advance
    finally:
        if drawn:
            print(f"\r{' ' * (len(label) + 32)}\r", end="", file=sys.stderr, flush=True)
