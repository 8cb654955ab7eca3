"""A twin of `threading.RLock` that costs next to nothing until a thread has to wait.

The recorder's lock is taken twice for each op. The GIL guards the fields here, so only waiting
needs a lock of the system's.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    NOWAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)

import time

cdef extern from "Python.h":
    ctypedef enum PyLockStatus:
        PY_LOCK_ACQUIRED
        PY_LOCK_INTR
    PyLockStatus PyThread_acquire_lock_timed(void *, long long microseconds, int is_woken) nogil
    unsigned long PyThread_get_thread_ident()


@cython.final
cdef class RLock:
    def __cinit__(self):
        self.gate = PyThread_allocate_lock()
        if self.gate == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.gate != NULL:
            PyThread_free_lock(self.gate)

    cpdef bint acquire(self, bint blocking=True, double timeout=-1) except -1:
        cdef unsigned long thread = PyThread_get_thread_ident()
        cdef bint must_wait = self.owner != thread if self.depth else self.waiters > 0
        if must_wait and not self.wait(timeout if blocking else 0):
            return False
        self.owner = thread
        self.depth += 1
        return True

    cpdef release(self):
        if not self.depth or self.owner != PyThread_get_thread_ident():
            raise RuntimeError("cannot release un-acquired lock")
        self.depth -= 1
        if not self.depth and self.holds_gate:
            self.holds_gate = False
            PyThread_release_lock(self.gate)

    cdef bint wait(self, double timeout) except -1:
        cdef double deadline = time.monotonic() + timeout
        cdef long long microseconds = -1 if timeout < 0 else <long long>(timeout * 1e6)
        cdef PyLockStatus status
        if self.depth and not self.holds_gate:  # The owner came when nobody waited.
            self.holds_gate = PyThread_acquire_lock(self.gate, NOWAIT_LOCK)
        self.waiters += 1
        try:
            while True:
                with nogil:
                    status = PyThread_acquire_lock_timed(self.gate, microseconds, 1)
                if status != PY_LOCK_INTR:
                    break
                PyErr_CheckSignals()
                if timeout >= 0:
                    microseconds = <long long>(max(deadline - time.monotonic(), 0) * 1e6)
        finally:
            self.waiters -= 1
        self.holds_gate |= status == PY_LOCK_ACQUIRED
        return status == PY_LOCK_ACQUIRED

    def _is_owned(self):
        return self.depth > 0 and self.owner == PyThread_get_thread_ident()

    def __enter__(self):
        return self.acquire()

    def __exit__(self, kind, error, traceback):
        self.release()
