"""Exceptions in threads and `multiprocessing` children, which never reach `sys.excepthook`."""

from __future__ import annotations

import sys

from tdbg.errors import HARM_STATUS, Harm
from tdbg.imports import hide_frame, when_imported
from tdbg.launch.inside.peers import follows_from_our_stop
from tdbg.launch.inside.wrapping import wrap, wrap_excepthook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_is_waiting_for_task = False


def is_idle_in_pool() -> bool:
    """A pool ends its workers by SIGTERM, so for one with no task that is the normal end."""
    return _is_waiting_for_task


def watch(on_error: Callable[[BaseException], None]) -> None:
    """Keep Harm quiet in workers, and tell `on_error` what ends a `multiprocessing` child."""
    when_imported("threading", _watch_threads)
    when_imported("multiprocessing.process", lambda: _watch_processes(on_error))
    when_imported("multiprocessing.pool", _watch_pools)


def _watch_threads() -> None:
    def print_unless_harm(hook: Callable[[Any], None], uncaught: Any) -> None:
        if not isinstance(uncaught.exc_value, Harm):
            hook(uncaught)

    threading: Any = sys.modules["threading"]
    if hasattr(threading, "excepthook"):  # The program may have its own module of that name.
        wrap_excepthook(threading, print_unless_harm)


def _watch_processes(on_error: Callable[[BaseException], None]) -> None:
    def bootstrap(original: Callable[..., int], process: Any, /, *args: Any, **kwargs: Any) -> int:
        def run(own_run: Callable[[], None]) -> None:
            del process.run  # The program may yet pickle the process.
            try:
                own_run()
            except BaseException as error:
                on_error(_behind_exit(error))
                if isinstance(error, Harm) or follows_from_our_stop(error):
                    raise SystemExit(HARM_STATUS) from None
                raise

        wrap(process, "run", run)  # On the instance, since subclasses override it.
        return original(process, *args, **kwargs)

    wrap(sys.modules["multiprocessing.process"].BaseProcess, "_bootstrap", bootstrap)


def _behind_exit(error: BaseException) -> BaseException:
    """`torch.multiprocessing.spawn` turns a rank's exception into an exit."""
    link = error.__traceback__ if isinstance(error, SystemExit) else None
    while link is not None and link.tb_next is not None:
        link = link.tb_next
    module = link and link.tb_frame.f_globals.get("__name__")
    return (module == "torch.multiprocessing.spawn" and error.__context__) or error


def _watch_pools() -> None:
    """A pool waits for ever for a task whose worker died, so send Harm back as its result."""

    def worker(original: Callable[..., None], tasks: Any, /, *args: Any, **kwargs: Any) -> None:
        original(_GuardedTasks(tasks), *args, **kwargs)

    wrap(sys.modules["multiprocessing.pool"], "worker", worker)


class _GuardedTasks:
    def __init__(self, queue: Any) -> None:
        self._queue = queue

    def __getattr__(self, name: str) -> Any:
        return getattr(self._queue, name)

    def get(self) -> Any:
        task = self._queue.get()
        if task is None:
            return None
        job, index, *call = task
        return job, index, _run_task, call, {}


def _run_task(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    global _is_waiting_for_task
    _is_waiting_for_task = False
    try:
        return function(*args, **kwargs)
    except Harm as harm:
        raise _HarmInTransit(type(harm), *harm.args) from None
    except BaseException as error:
        hide_frame(error)
        raise
    finally:
        # A pool of threads runs its tasks through here too.
        threading = sys.modules["threading"]
        _is_waiting_for_task = threading.current_thread() is threading.main_thread()


class _HarmInTransit(Exception):
    """Passes the pool's `except Exception`, and is unpickled as Harm."""

    def __reduce__(self) -> tuple[type[Harm], tuple[Any, ...]]:
        return self.args[0], self.args[1:]
