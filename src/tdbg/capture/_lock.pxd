cimport cython
from cpython.pythread cimport PyThread_type_lock


@cython.final
cdef class RLock:
    cdef unsigned long owner
    cdef Py_ssize_t depth, waiters
    cdef PyThread_type_lock gate  # at which threads wait
    cdef bint holds_gate  # whether the owner must open it

    cpdef bint acquire(self, bint blocking=*, double timeout=*) except -1
    cpdef release(self)
    cdef bint wait(self, double timeout) except -1
