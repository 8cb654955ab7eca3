# A cache in front of `Stacks.here`.

from cpython.ref cimport PyObject, Py_XDECREF

cdef extern from "Python.h":
    """
    #include <frameobject.h>
    #if PY_VERSION_HEX < 0x030B0000
    #define PyFrame_GetLasti(frame) ((frame)->f_lasti)
    #endif
    """
    ctypedef struct PyFrameObject:
        pass
    PyFrameObject *PyEval_GetFrame()
    PyFrameObject *PyFrame_GetBack(PyFrameObject *)
    void *PyFrame_GetCode(PyFrameObject *)
    int PyFrame_GetLasti(PyFrameObject *)

cdef enum:
    DEEPEST = 256


cdef tuple stack_of_op(stacks, Table known):
    """The stack outside the mode's handler, which is the innermost Python frame."""
    cdef Word[2 * DEEPEST] path
    cdef int length = 0
    cdef Word boundary = identity(stacks.boundary)
    cdef void *code
    cdef PyFrameObject *frame = PyFrame_GetBack(PyEval_GetFrame())
    cdef PyFrameObject *outer
    while frame != NULL and length < 2 * DEEPEST:
        code = PyFrame_GetCode(frame)
        Py_XDECREF(<PyObject *>code)  # The frame holds it now, and `Stacks` later.
        if <size_t>code == boundary:
            break
        path[length], path[length + 1] = <size_t>code, PyFrame_GetLasti(frame)
        length += 2
        outer = PyFrame_GetBack(frame)
        Py_XDECREF(<PyObject *>frame)
        frame = outer
    Py_XDECREF(<PyObject *>frame)
    if length == 2 * DEEPEST:
        return stacks.here(2)
    stack = known.get(path, length)
    if stack is None:
        stack = stacks.here(2)
        known.put(path, length, stack)
    return <tuple>stack
