"""A library run's own event loop, so that sync and async callers share one clock and one budget."""

import asyncio
import contextlib
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, Self, TypeVar

T = TypeVar("T")


class Background:
    """The caller's thread, loop and signal handlers are left alone."""

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._held = contextlib.AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, name="handrail", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.start(self._finish()).result()
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Start a coroutine. Whatever is unfinished at the end is cancelled."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def hold(self, context: contextlib.AbstractAsyncContextManager[T]) -> T:
        """Enter a context, and stay in it until the end."""
        return self.start(self._held.enter_async_context(context)).result()

    async def _finish(self) -> None:
        unfinished = asyncio.all_tasks() - {asyncio.current_task()}
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        await self._held.aclose()
