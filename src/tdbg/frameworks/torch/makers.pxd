# C types for the compiled form of makers.py.

cimport cython

@cython.final
cdef class Maker:
    cdef readonly object scope, stack
    cdef readonly Py_ssize_t serial, node


@cython.final
cdef class Makers:
    cdef public long long sequence
    cdef public Maker last_write
    cdef dict _recent, _older, _pages, _older_pages
    cdef Py_ssize_t _serial

    @cython.locals(number=cython.longlong)
    cpdef note(self, Maker maker, long long sequence)
    cpdef forget_older(self)
    @cython.locals(found=tuple)
    cpdef Maker find(self, number, bint is_write_to_view)
