# C types for the compiled form of keeper.py.

cimport cython

from tdbg.capture.log cimport Memory, Value

cdef long long _POOLED_BYTES, _BYTES_PER_ENTRY


cdef class _Shelf:
    cdef public list leaves
    cdef public dict random_states
    cdef public long long charge


cdef class Kept:
    cdef public Value value
    cdef public Memory memory
    cdef public _Shelf shelf
    cdef public object buffer, copy
    cdef public long long charge


cdef class Keeper:
    cdef public long long budget
    cdef public bint fell_short
    cdef object _buffers
    cdef dict _shelves, _pool
    cdef _Shelf _shelf
    cdef long long _used

    @cython.locals(kept=Kept, charge=cython.longlong)
    cpdef keep(self, Value value, Memory memory, buffer, bint copy)
    @cython.locals(kept=Kept)
    cpdef before_write(self, Memory memory, layout, bint copy=*, address=*)
    @cython.locals(size=cython.longlong)
    cdef _copy(self, Kept kept, address)
    cdef bint _charge(self, Kept kept, long long charge) except -1
    cdef bint _admit(self, long long size, _Shelf shelf) except -1
    @cython.locals(kept=Kept)
    cdef _prune(self, Memory memory)
    @cython.locals(kept=Kept, shelf=_Shelf)
    cdef _clear(self, serial)
