"""What a computation may use. The core is handed this, and never looks at the system itself."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

from contnet.arrays import Progress, no_progress
from contnet.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Resources:
    """Threads, a memory budget in bytes, and where progress goes."""

    threads: int = 1
    memory: float = math.inf
    progress: Progress = no_progress
    serial_blas: Callable[[], AbstractContextManager[object]] = nullcontext

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`map` on all threads, in order, with few results waiting and one BLAS thread each."""
        items = list(items)
        if self.threads == 1 or len(items) < 2:
            yield from map(function, items)
            return
        waiting: deque[Future[Result]] = deque()
        with self.serial_blas(), ThreadPoolExecutor(self.threads) as pool:
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > 2 * self.threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()

    def each(self, action: Callable[[Item], None], items: Iterable[Item]) -> None:
        """`map`, for its effects."""
        deque(self.map(action, items), maxlen=0)

    def require(self, size: float, purpose: str, remedy: str) -> None:
        """Refuse, before allocating, `size` bytes that the budget does not cover."""
        if size > self.memory:
            raise InputError(
                f"{purpose} needs {format_size(size)} of memory, and "
                f"{format_size(self.memory)} is available to it. {remedy}"
            )


ONE_THREAD = Resources()


def format_size(size: float) -> str:
    """A number of bytes in decimal units."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} bytes"


def blocks(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `length` items."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
