from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def map_ahead[T, R](work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map` on several threads. Unlike an executor's, it takes only a few items more than it has given back."""
    started: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
