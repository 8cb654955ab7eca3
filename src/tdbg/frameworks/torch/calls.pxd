# C types for the compiled form of calls.py.

cimport cython

from tdbg.capture.log cimport OpLog
from tdbg.frameworks.torch.makers cimport Maker, Makers

cdef class Call:
    cdef public object spec, site, random_state, events
    cdef public long long lead, began, took
    cdef public OpLog log
    cdef public int stage
    cdef public Py_ssize_t forward
    cdef public bint is_differentiable
    cdef public tuple arguments
    cdef public list inputs, tensors, written

    cpdef note_time(self)


@cython.final
cdef class ThreadState:
    cdef public int stage
    cdef public bint is_fetching
    cdef public object scope, modules, backward_call
    cdef public Makers makers

    cpdef note_autograd_nodes(self, site, OpLog log, long long sequence)
    cpdef note_write(self, site, OpLog log)
    cpdef Maker maker_of(self, number, bint is_write_to_view, ThreadState caller)
    cpdef Maker maker_of_node(self, node, ThreadState caller)
    cpdef tuple forward_of(self, Maker maker, ThreadState caller, Py_ssize_t serial)
