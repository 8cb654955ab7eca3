# C types for the compiled form of calls.py.

cimport cython

from tdbg.capture.log cimport OpLog
from tdbg.frameworks.torch.makers cimport Maker, Makers

cdef class Call:
    cdef public object spec, site, random_state
    cdef public OpLog log
    cdef public int stage
    cdef public Py_ssize_t forward
    cdef public bint is_differentiable
    cdef public tuple arguments
    cdef public list inputs, tensors, written


cdef class ThreadState:
    cdef public int stage
    cdef public bint is_fetching
    cdef public object scope, modules, backward_call
    cdef public Makers makers

    cpdef note_autograd_nodes(self, Call call)
    cpdef note_write(self, Call call)
    @cython.locals(maker=Maker)
    cpdef tuple forward_of(self, node, ThreadState caller, Py_ssize_t serial)
