# cython: language_level=3, boundscheck=False, wraparound=False
"""The commonest ops, logged without the interpreter.

This is a shortcut, not a second set of rules. It covers plain tensors in host memory whose values
the block already has, and hands every other case to `Observer`, whose log it must equal.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.ref cimport PyObject, Py_XDECREF
from libc.string cimport memcmp

import torch

from tdbg.capture.log import Memory, Value
from tdbg.frameworks.torch import internals, ops
from tdbg.model import op
from tdbg.model.summary import FINITE_PREFIX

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
    MOST_STACKS = 50000

cdef object Tensor = torch.Tensor, Parameter = torch.nn.Parameter
cdef object new_value = Value.__new__, ValueType = Value, MemoryType = Memory
cdef object next_sequence_number = internals.next_sequence_number
cdef object current_autograd_node = internals.current_autograd_node
cdef object INPUT = op.INPUT, VIEW = op.Kind.VIEW
cdef int UPDATE = ops.UPDATE
cdef int BACKWARD = op.Stage.BACKWARD, OPTIMIZER = op.Stage.OPTIMIZER
cdef bytes FINITE = FINITE_PREFIX


cdef class Call:
    """Has the fields of `observer.Call`, so that `Observer` can finish what was begun here."""

    cdef public object spec, log, site, stage, forward, random_state
    cdef public bint is_differentiable
    cdef public tuple arguments
    cdef public list inputs, tensors, written
    cdef object storage, layout  # of the first argument


cdef class Express:
    cdef object observer, plans, timeline, steps, local, recorder, stacks, keeper
    cdef dict known_stacks, sites
    cdef object storage, layout  # of the tensor that `locate` last saw
    cdef object log, serial
    cdef list values, memories, log_sites, log_inputs, input_ends, value_ends
    cdef list stages, log_arguments, forwards

    def __init__(self, observer):
        self.observer, self.plans = observer, observer.tracker.plans
        self.recorder, self.local, self.sites = observer.recorder, observer.local, observer.sites
        self.timeline, self.steps = self.recorder.timeline, self.recorder.steps
        self.stacks, self.keeper = self.recorder.stacks, self.recorder.keeper
        self.known_stacks = {}

    def begin(self, spec, tuple args, dict kwargs):
        if not spec.is_ordinary or self.plans.has_lazy_views:
            return self.observer.begin(spec, args, kwargs)
        cdef Call call = self.place(spec)
        if call.log is not self.log:
            self.follow(call.log)
        if not self.read_arguments(call, args, kwargs):
            self.observer.read_arguments(call, args, kwargs)
        self.storage = None
        return call

    def end(self, call, result):
        cdef bint is_logged = (
            type(call) is Call
            and (<Call>call).storage is not None
            and (<Call>call).log is self.timeline.log is self.log
            and self.add_output(call, result)
        )
        self.storage = None
        if is_logged:
            self.add(call)
        else:
            self.observer.end(call, result)

    cdef follow(self, log):
        self.log, self.serial = log, log.serial
        self.values, self.memories, self.log_sites = log.values, log.memories, log.sites
        self.log_inputs, self.input_ends, self.value_ends = log.inputs, log.input_ends, log.value_ends
        self.stages, self.log_arguments, self.forwards = log.stages, log.arguments, log.forwards

    cdef tuple here(self):
        cdef size_t[2 * DEEPEST] path
        cdef int length = 0
        cdef void *boundary = <void *>self.stacks.boundary
        cdef void *code
        cdef PyFrameObject *frame = PyFrame_GetBack(PyEval_GetFrame())
        cdef PyFrameObject *outer
        while frame != NULL and length < 2 * DEEPEST:
            code = PyFrame_GetCode(frame)
            Py_XDECREF(<PyObject *>code)  # The frame holds it.
            if code == boundary:
                break
            path[length], path[length + 1] = <size_t>code, PyFrame_GetLasti(frame)
            length += 2
            outer = PyFrame_GetBack(frame)
            Py_XDECREF(<PyObject *>frame)
            frame = outer
        Py_XDECREF(<PyObject *>frame)
        if length == 2 * DEEPEST:
            return self.stacks.here(2)
        key = PyBytes_FromStringAndSize(<char *>path, length * sizeof(size_t))
        stack = self.known_stacks.get(key)
        if stack is None:
            if len(self.known_stacks) > MOST_STACKS:
                self.known_stacks.clear()
            stack = self.known_stacks[key] = self.stacks.here(2)
        return stack

    cdef Call place(self, spec):
        cdef Call call = Call.__new__(Call)
        cdef tuple stack = self.here(), related = (), known
        thread, node = self.local.state, current_autograd_node()
        stage, scope, call.forward = thread.stage, thread.scope, -1
        call.spec, call.log = spec, self.timeline.log
        cdef bint in_backward = node is not None or <int>stage == BACKWARD
        cdef bint may_cut = not in_backward and <int>stage != OPTIMIZER and self.steps.anchor is not None
        if not may_cut and len(call.log.sites) <= <Py_ssize_t>self.recorder.most_nodes:
            if in_backward:
                stage = BACKWARD
                scope, related, call.forward = self.observer.forward_of(node, scope)
            known = self.sites.get((spec, <size_t><void *>stack, scope, <size_t><void *>related, stage))
            if known is not None:
                call.site, call.stage = known
                call.is_differentiable = next_sequence_number() != thread.sequence
                self.observer.reading_at = stack or related
                return call
        placed = self.observer.locate(spec, stack)
        call.log, call.site, call.stage = placed.log, placed.site, placed.stage
        call.forward, call.is_differentiable = placed.forward, placed.is_differentiable
        return call

    cdef bint locate(self, tensor) except -1:
        if not (type(tensor) is Tensor or type(tensor) is Parameter) or not tensor.is_cpu:
            return False
        try:
            key = tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype
            self.storage = tensor.untyped_storage()
        except RuntimeError:
            return False
        self.layout = (<dict>self.plans.plain).get(key)
        return self.layout is not None

    cdef bint read_arguments(self, Call call, tuple args, dict kwargs) except -1:
        """Changes nothing unless it succeeds."""
        cdef list encoded = [], inputs = [], tensors = []
        cdef tuple roles = call.spec.roles
        cdef Py_ssize_t position
        storage = layout = None
        for position in range(len(args)):
            argument = args[position]
            if is_number(argument):
                encoded.append(argument)
            elif type(argument) is list and all_integers(argument):
                encoded.append(tuple(<list>argument))
            elif self.locate(argument):
                memory = getattr(self.storage, "_tdbg", None)
                if memory is None or memory.serial != self.serial or memory.exposed_at:
                    return False
                value = (<dict>memory.views).get(self.layout)
                if value is None or not value.ready or not self.storage.resizable():
                    return False
                if not inputs:
                    storage, layout = self.storage, self.layout
                encoded.append(INPUT)
                inputs.append(value)
                tensors.append(argument)
            else:
                return False
        for argument in kwargs.values():
            if not is_number(argument):
                return False
        encoded.append(dict(kwargs) if kwargs else None)
        call.arguments, call.inputs, call.tensors, call.written = tuple(encoded), inputs, tensors, []
        call.storage, call.layout = storage, layout
        if inputs and <int>roles[0] == UPDATE:
            call.written.append(args[0])
            memory = storage._tdbg
            if memory.held:
                self.keeper.before_write(memory, layout)
            if memory.is_weight:
                self.observer.writes_weight(call)
        return True

    cdef bint add_output(self, Call call, result) except -1:
        """Changes nothing unless it succeeds."""
        if call.spec.kind is VIEW:
            return self.add_view(call, result)
        if is_number(result) and not call.written:
            return True
        if call.written:
            if result is not call.written[0]:
                return False
            self.storage, self.layout = call.storage, call.layout
        elif not self.locate(result) or hasattr(self.storage, "_tdbg"):
            return False
        storage, layout = self.storage, self.layout
        for value in call.inputs:
            if not value.backed:
                return False
        row = summarize(storage, layout)
        if row is None or call.log is not self.log:  # The kernel lets other threads run.
            return False
        if call.written:
            memory = storage._tdbg
            self.observer.overwrite(call, memory, layout)
        else:
            memory = storage._tdbg = MemoryType(self.serial, len(self.memories))
            self.memories.append(memory)
        (<list>memory.writes).append(self.add_value(memory, layout, row))
        memory.last_write, memory.written_in = call.site.stack, self.serial
        return True

    cdef bint add_view(self, Call call, result) except -1:
        if not self.locate(result) or self.storage is not call.storage:
            return False
        source, old, layout = call.inputs[0], call.layout, self.layout
        if old is layout or old.has_same_elements(layout):
            row = source.row if is_finite(source.row) else None
        else:
            row = summarize(call.storage, layout)
        if row is None:
            return False
        memory = call.storage._tdbg
        self.add_value(memory, layout, row).backed = source.backed
        if call.spec.op == "detach":
            memory.detached_at = call.site.stack
        return True

    cdef add_value(self, memory, layout, row):
        value = new_value(ValueType)
        value.position, value.node = len(self.values), len(self.log_sites)
        value.buffer, value.layout, value.row = memory.buffer, layout, row
        value.ready = value.backed = True
        value.deliberate, value.birth = False, None
        self.values.append(value)
        (<dict>memory.views)[layout] = value
        return value

    cdef add(self, Call call):
        if call.is_differentiable:
            self.observer.note_autograd_nodes(call)
        self.log_inputs.extend(call.inputs)
        self.input_ends.append(len(self.log_inputs))
        self.value_ends.append(len(self.values))
        self.stages.append(call.stage)
        self.log_arguments.append(call.arguments)
        self.forwards.append(call.forward)
        self.log_sites.append(call.site)


cdef inline bint is_number(value) noexcept:
    return value is None or type(value) is int or type(value) is float or type(value) is bool


cdef bint all_integers(list items) noexcept:
    for item in items:
        if type(item) is not int:
            return False
    return True


cdef inline bint is_finite(row) noexcept:
    return type(row) is bytes and not memcmp(PyBytes_AS_STRING(row), <char *>FINITE, len(FINITE))


cdef summarize(storage, layout):
    """The tensor's row if it can be read and is finite, else None."""
    if storage.nbytes() < layout.stop or not layout.count:
        return None
    try:
        address = storage.data_ptr()
    except RuntimeError:
        return None
    row = layout.summarize(address + layout.start) if address else None
    return row if is_finite(row) else None
