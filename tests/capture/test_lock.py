"""The compiled lock does what the recorder and the session need of `threading.RLock`."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tdbg.capture._lock import RLock


@pytest.fixture
def in_other_thread():
    with ThreadPoolExecutor(1) as pool:
        yield lambda action, **kwargs: pool.submit(action, **kwargs).result()


def test_it_is_held_until_the_last_release(in_other_thread):
    lock = RLock()
    with lock:
        with lock:
            assert lock._is_owned()
            assert not in_other_thread(lock._is_owned)
        assert not in_other_thread(lock.acquire, blocking=False)
        assert not in_other_thread(lock.acquire, timeout=0.01)
        with pytest.raises(RuntimeError):
            in_other_thread(lock.release)
    assert not lock._is_owned()
    assert in_other_thread(lock.acquire, blocking=False)
    assert not lock.acquire(blocking=False)


def test_threads_take_turns():
    lock, total = RLock(), [0]

    def count(_):
        for turn in range(500):
            with lock:
                before = total[0]
                time.sleep(0)  # lets the others run
                total[0] = before + 1
            if turn % 3:
                time.sleep(0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(4)))
    assert total == [2000]


def test_a_signal_handler_can_end_a_wait(in_other_thread):
    def interrupt(*_):
        raise InterruptedError

    lock = RLock()
    in_other_thread(lock.acquire)
    handler = signal.signal(signal.SIGUSR1, interrupt)
    timer = threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])
    try:
        with pytest.raises(InterruptedError):
            timer.start()
            lock.acquire(timeout=30)
    finally:
        signal.signal(signal.SIGUSR1, handler)
    in_other_thread(lock.release)
    assert lock.acquire(blocking=False)
