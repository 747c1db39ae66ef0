"""How the kernels' work is cut up. numba's own pool is left alone, since it can clash with torch's."""

from collections.abc import Iterator

import numba


def thread_count() -> int:
    """Return the number set by `numba.set_num_threads` or NUMBA_NUM_THREADS: by default, every core."""
    try:
        numba.threading_layer()
    except ValueError:
        # The pool has not started, so set_num_threads was never called, and asking would start it.
        return int(numba.config.NUMBA_NUM_THREADS)
    return int(numba.get_num_threads())


def batches(count: int, size: int) -> Iterator[slice]:
    """Yield the slices that cut ``count`` items into runs of ``size``, or into shorter ones if a thread would idle."""
    size = min(size, max(-(-count // thread_count()), 16))
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
