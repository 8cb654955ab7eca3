# C types for the compiled form of log.py.

cimport cython

from tdbg.capture.clock cimport Times
from tdbg.model.layout cimport Layout

cdef dict _NOTHING


@cython.final
cdef class Value:
    cdef public Py_ssize_t position, node, buffer
    cdef public object layout, row, birth
    cdef public bint ready, backed, deliberate

    cdef _set_up(
        self, Py_ssize_t position, Py_ssize_t node, Py_ssize_t buffer, layout, row, bint ready
    )


@cython.final
cdef class Taint:
    cdef readonly Py_ssize_t start, stop
    cdef readonly bint is_deliberate
    cdef readonly object birth
    cdef public tuple claims
    cdef Py_ssize_t _serial, _position
    cdef tuple _before


@cython.final
cdef class Memory:
    cdef public object last_written, taint, held, holes, exposed_with
    cdef public Py_ssize_t serial, written_in, buffer
    cdef public dict unchanged
    cdef Value _latest
    cdef dict _views
    cdef list _writes
    cdef public tuple last_write, exposed_at, detached_at
    cdef public bint is_weight, is_unwritten, is_verified

    cdef _set_up(self, Py_ssize_t serial, Py_ssize_t buffer)
    cpdef dict views(self)
    cpdef list writes(self)
    cpdef Value latest(self)
    cpdef Value value_in(self, layout)
    cpdef add_write(self, Value value)
    cdef bint _has_view_apart_from(self, Layout layout) except -1
    @cython.locals(value=Value)
    cpdef enter_block(self, Py_ssize_t serial, Py_ssize_t buffer)
    @cython.locals(views=dict, writes=list, only=Value, old=Value)
    cpdef overwrite(self, Layout layout)


@cython.final
cdef class OpLog:
    cdef public Py_ssize_t serial
    cdef public object started, first_backward
    cdef public bint is_light, has_unread
    cdef public list sites, stages, arguments, forwards, inputs, values, input_ends, value_ends
    cdef public list memories, flagged, losses, batches, notes, deliberate, model_calls, suspects
    cdef public dict named, earlier
    cdef readonly Times times
    cdef public set differentiable, weight_writes, side_outputs, unread_weights

    cpdef add(self, site, stage, arguments, inputs, forward=*)
    @cython.locals(value=Value)
    cpdef Value add_value(self, Memory memory, layout, row, bint ready)
    @cython.locals(value=Value)
    cpdef Value add_write(self, Memory memory, layout, row, bint ready)
    @cython.locals(value=Value)
    cdef Value _new_value(self, Memory memory, layout, row, bint ready)
    @cython.locals(memory=Memory)
    cpdef Memory add_memory(self)
    @cython.locals(
        value=Value, values=list, input_ends=list, value_ends=list, at=Py_ssize_t, count=Py_ssize_t
    )
    cpdef columns(self, step, list stages)
