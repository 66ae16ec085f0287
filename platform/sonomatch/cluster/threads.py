"""Work that is mostly inside a network, done in this process with no Ray."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from sonomatch.progress import track

# More at once would push each other's pictures out of `tokens_of`'s memory.
MOST_THREADS = 6


def map_on_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], description: str
) -> list[Result]:
    """While one item is in the network, others are read or drawn."""
    threads = min((os.process_cpu_count() or 1) + 1, MOST_THREADS)
    # BLAS's idle threads would spin on the cores that the network needs.
    with threadpool_limits(1), ThreadPoolExecutor(threads, "sonomatch") as pool:
        done = pool.map(function, items, buffersize=8 * threads)
        try:
            return list(track(done, description, total=len(items)))
        finally:
            pool.shutdown(cancel_futures=True)
