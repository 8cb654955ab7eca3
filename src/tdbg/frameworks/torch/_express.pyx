# cython: boundscheck=False, wraparound=False
"""The commonest ops, logged without the interpreter.

This is a shortcut, not a second set of rules. It covers plain tensors in host memory whose values
the block already has, and hands every other case to `Observer`, whose log it must equal.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.ref cimport PyObject, Py_XDECREF
from libc.string cimport memcmp

from tdbg.capture.keeper cimport Keeper
from tdbg.capture.log cimport Memory, OpLog, Value

import torch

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
cdef object next_sequence_number = internals.next_sequence_number
cdef object current_autograd_node = internals.current_autograd_node
cdef object INPUT = op.INPUT, VIEW = op.Kind.VIEW, LEAF = op.Kind.LEAF
cdef int UPDATE = ops.UPDATE
cdef int BACKWARD = op.Stage.BACKWARD, OPTIMIZER = op.Stage.OPTIMIZER
cdef tuple CONSTANT_TYPES = ops.CONSTANT_TYPES
cdef bytes FINITE = FINITE_PREFIX


cdef class Call:
    """Has the fields of `calls.Call`, so that `Observer` can finish what was begun here."""

    cdef public object spec, site, stage, forward, random_state
    cdef public OpLog log
    cdef public bint is_differentiable
    cdef public tuple arguments
    cdef public list inputs, tensors, written
    cdef object storage, layout  # of the first tensor among the arguments
    cdef Memory memory


cdef class Express:
    cdef object observer, plans, timeline, steps, local, recorder, stacks, first_serial
    cdef Keeper keeper
    cdef dict known_stacks, sites
    cdef Py_ssize_t most_nodes
    cdef object storage, layout  # of the tensor that `locate` last saw

    def __init__(self, observer):
        self.observer, self.plans = observer, observer.tracker.plans
        self.recorder, self.local, self.sites = observer.recorder, observer.local, observer.sites
        self.timeline, self.steps = self.recorder.timeline, self.recorder.steps
        self.stacks, self.keeper = self.recorder.stacks, self.recorder.keeper
        self.first_serial, self.most_nodes = observer.tracker.first_serial, self.recorder.most_nodes
        self.known_stacks = {}

    def begin(self, spec, tuple args, dict kwargs):
        if not spec.is_ordinary or self.plans.has_lazy_views:
            return self.observer.locate_and_read(spec, self.here(), args, kwargs)
        cdef Call call = self.place(spec)
        if not self.read_arguments(call, args, kwargs):
            self.observer.reading_at = call.site.stack or call.site.related
            self.observer.read_arguments(call, args, kwargs)
        self.storage = None
        return call

    def end(self, call, result):
        cdef Call quick = call if type(call) is Call else None
        cdef bint is_logged = (
            quick is not None
            and quick.memory is not None
            and quick.log is self.timeline.log
            and self.add_output(quick, result)
        )
        self.storage = None
        if not is_logged:
            return self.observer.end(call, result)
        if quick.is_differentiable:
            self.observer.note_autograd_nodes(quick)
        quick.log.add(quick.site, quick.stage, quick.arguments, quick.inputs, quick.forward)

    def read_weights(self, tensors, stack):
        cdef list values = []
        cdef OpLog log = self.timeline.log
        thread = self.local.state
        for tensor in tensors:
            value = self.read_weight(log, tensor, stack, thread)
            values.append(self.observer.read_weights([tensor], stack)[0] if value is None else value)
        self.storage = None
        return values

    cdef Value read_weight(self, OpLog log, tensor, stack, thread):
        """Nearly every weight needs a leaf once a step, with the summary that it last had."""
        cdef Memory memory = self.known_memory(tensor)
        if memory is None or not memory.is_weight or self.plans.has_lazy_views:
            return None
        cdef Value value = memory.views.get(self.layout)
        if value is None or not value.ready or not is_finite(value.row):
            return None
        if memory.serial == log.serial:
            return value
        if memory.serial < self.first_serial:
            return None
        memory.enter_block(log.serial, len(log.memories))
        log.memories.append(memory)
        value = log.add_value(memory, self.layout, value.row, True)
        memory.writes.append(value)
        known = self.sites.get((LEAF, identity(stack), thread.scope, identity(memory.last_write)))
        site = known[0] if known else self.observer.pseudo_site(LEAF, stack, memory.last_write)
        log.add(site, thread.stage, (None,), ())
        self.keeper.keep(value, memory, self.storage, False)
        return value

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
        if not may_cut and len(call.log.sites) <= self.most_nodes:
            if in_backward:
                stage = BACKWARD
                scope, related, call.forward = self.observer.forward_of(node, scope)
            known = self.sites.get((spec, identity(stack), scope, identity(related), stage))
            if known is not None:
                call.site, call.stage = known
                call.is_differentiable = next_sequence_number() != thread.makers.sequence
                return call
        placed = self.observer.locate(spec, stack)
        call.log, call.site, call.stage = placed.log, placed.site, placed.stage
        call.forward, call.is_differentiable = placed.forward, placed.is_differentiable
        return call

    cdef bint locate(self, tensor) except -1:
        """Takes the tensor to be in host memory, which its caller must make sure of."""
        if not (type(tensor) is Tensor or type(tensor) is Parameter):
            return False
        try:
            key = tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype
            self.storage = tensor.untyped_storage()
        except RuntimeError:
            return False
        self.layout = (<dict>self.plans.plain).get(key)
        return self.layout is not None

    cdef Memory known_memory(self, tensor):
        """None if it may have been written unseen. Only host memory has host layouts in `views`."""
        cdef Memory memory = getattr(self.storage, "_tdbg", None) if self.locate(tensor) else None
        return None if memory is None or memory.exposed_at or not self.storage.resizable() else memory

    cdef bint read_arguments(self, Call call, tuple args, dict kwargs) except -1:
        """Changes nothing unless it succeeds."""
        cdef list encoded = [], inputs = [], tensors = []
        cdef Memory memory, first = None
        cdef Value value
        for argument in args:
            if is_number(argument):
                encoded.append(argument)
            elif type(argument) is list and all_integers(argument):
                encoded.append(tuple(<list>argument))
            elif type(argument) in CONSTANT_TYPES:
                encoded.append(ops.encode_constant(argument))
            else:
                memory = self.known_memory(argument)
                if memory is None or memory.serial != call.log.serial:
                    return False
                value = memory.views.get(self.layout)
                if value is None or not value.ready or not value.backed:
                    return False
                if first is None:
                    first, call.storage, call.layout = memory, self.storage, self.layout
                encoded.append(INPUT)
                inputs.append(value)
                tensors.append(argument)
        named = dict(kwargs) if kwargs else None
        for name, argument in kwargs.items():
            if type(argument) in CONSTANT_TYPES:
                named[name] = ops.encode_constant(argument)
            elif not is_number(argument):
                return False
        encoded.append(named)
        call.arguments, call.inputs, call.tensors, call.written = tuple(encoded), inputs, tensors, []
        call.memory = first
        if first is not None and call.spec.writes:
            call.written.append(args[0])
            if first.held:
                self.keeper.before_write(first, call.layout)
            if first.is_weight and <int>call.stage == OPTIMIZER:
                call.log.weight_writes.add(len(call.log.sites))
            elif first.is_weight:
                self.observer.writes_weight(call, first)
        return True

    cdef bint add_output(self, Call call, result) except -1:
        """Changes nothing unless it succeeds."""
        cdef Memory memory = call.memory
        cdef OpLog log = call.log
        if call.written:
            if result is not call.written[0]:
                return False
            storage, layout = call.storage, call.layout
        elif is_number(result):
            return True
        elif not self.locate(result):
            return False
        elif call.spec.kind is VIEW:
            return self.storage is call.storage and self.add_view(call, self.layout)
        elif hasattr(self.storage, "_tdbg") or not result.is_cpu:
            return False
        else:
            storage, layout = self.storage, self.layout
        row = summarize(storage, layout)
        if row is None:
            return False
        if call.written:
            memory.overwrite(layout)
            if <int>call.stage != OPTIMIZER:
                self.observer.note_write(call)
        else:
            memory = storage._tdbg = Memory(log.serial, len(log.memories))
            log.memories.append(memory)
        memory.writes.append(log.add_value(memory, layout, row, True))
        memory.last_write, memory.written_in = call.site.stack, log.serial
        return True

    cdef bint add_view(self, Call call, layout) except -1:
        cdef Value source = call.inputs[0]
        if layout is call.layout or layout.has_same_elements(call.layout):
            row = source.row if is_finite(source.row) else None
        else:
            row = summarize(call.storage, layout)
        if row is None:
            return False
        call.log.add_value(call.memory, layout, row, True)
        if call.spec.op == "detach":
            call.memory.detached_at = call.site.stack
        return True


cdef inline size_t identity(thing) noexcept:
    return <size_t><void *>thing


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
