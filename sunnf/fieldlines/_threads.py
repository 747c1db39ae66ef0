"""Threads for kernels that release the GIL. numba's own pool is left alone, since it can clash with torch's."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

import numba


def thread_count() -> int:
    """Return the number set by `numba.set_num_threads` or NUMBA_NUM_THREADS: by default, every core."""
    try:
        numba.threading_layer()
    except ValueError:
        # The pool has not started, so set_num_threads was never called, and asking would start it.
        return int(numba.config.NUMBA_NUM_THREADS)
    return int(numba.get_num_threads())


def in_threads(
    work: Callable[[Any], Any], items: Iterable[Any], cancel: Callable[[], None] = lambda: None
) -> Iterator[Any]:
    """Yield ``work(item)`` for each item, in order. An error or an interrupt calls ``cancel``, and drops the rest."""
    threads = thread_count()
    pool, pending = ThreadPoolExecutor(threads), deque[Future]()
    try:
        for item in items:
            # In a copy of this context, numpy's error state holds in the thread too.
            pending.append(pool.submit(copy_context().run, work, item))
            if len(pending) > 8 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BaseException:
        cancel()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def batches(count: int, size: int) -> Iterator[slice]:
    """Yield the slices that cut ``count`` items into runs of ``size``, or into shorter ones if a thread would idle."""
    size = min(size, max(-(-count // thread_count()), 16))
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
