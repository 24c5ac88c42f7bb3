"""An event loop on a thread of its own, for callers that cannot `await`."""

import asyncio
import concurrent.futures
import threading
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from typing import Any, Self, TypeVar

_T = TypeVar("_T")


class LoopThread:
    """It awaits `last()` on `close`, on leaving `with`, or at exit. Any thread may use it."""

    def __init__(self, last: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._loop = asyncio.new_event_loop()
        thread = threading.Thread(target=_serve, args=(self._loop, last), daemon=True)
        thread.start()
        self._stop = weakref.finalize(self, _stop, self._loop, thread)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop()

    def iterate(self, source: AsyncGenerator[_T, None]) -> Iterator[_T]:
        async def step() -> list[_T]:
            async for value in source:
                return [value]
            return []

        while found := self.block(step()):
            yield found[0]

    def block(self, work: Coroutine[Any, Any, _T]) -> _T:
        """Wait for `work`. Ctrl-C cancels it and lets it stop its job; a second does not."""
        if not self._stop.alive:
            work.close()
            raise RuntimeError(f"this {type(self).__name__} is closed")
        tasks: list[asyncio.Task[_T]] = []
        finished: concurrent.futures.Future[asyncio.Task[_T]] = concurrent.futures.Future()

        def begin() -> None:
            tasks.append(self._loop.create_task(work))
            tasks[0].add_done_callback(finished.set_result)

        def cancel() -> None:
            self._loop.call_soon_threadsafe(lambda: tasks[0].cancel())

        self._loop.call_soon_threadsafe(begin)
        try:
            return finished.result().result()
        except KeyboardInterrupt:
            cancel()
            try:
                task = finished.result()
            except KeyboardInterrupt:
                cancel()
                raise
            if not task.cancelled():
                return task.result()  # it had ended, or its failure says what the call cost
            raise


def _serve(loop: asyncio.AbstractEventLoop, close: Callable[[], Coroutine[Any, Any, None]]) -> None:
    # The loop keeps running between calls, so it notices when a vendor closes an idle connection.
    loop.run_forever()
    if unfinished := asyncio.all_tasks(loop):
        loop.run_until_complete(asyncio.wait(unfinished))
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.run_until_complete(close())
    loop.close()


def _stop(loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
    loop.call_soon_threadsafe(loop.stop)
    if thread is not threading.current_thread():
        thread.join()
