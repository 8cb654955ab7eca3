# cython: boundscheck=False, wraparound=False, auto_pickle=False
"""The commonest ops that a dispatch mode sees, logged without the interpreter.

This is a shortcut, not a second set of rules. It covers plain tensors in host memory whose values
the block already has, and hands every other case to `Observer`, whose log it must equal.
"""

cimport cython
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport uint64_t

from tdbg.capture._lock cimport RLock
from tdbg.capture.clock cimport Clock, now
from tdbg.capture.keeper cimport Keeper
from tdbg.capture.log cimport Memory, OpLog, Value
from tdbg.frameworks.torch.calls cimport Call, ThreadState

import torch

from tdbg.capture import light
from tdbg.frameworks.torch import internals, ops

include "express/table.pxi"
include "express/stacks.pxi"
include "express/rules.pxi"
include "express/tensors.pxi"

cdef object next_sequence_number = internals.next_sequence_number
cdef object current_autograd_node = internals.current_autograd_node
cdef object INPUT = op_model.INPUT, VIEW = op_model.Kind.VIEW
cdef frozenset CONSTANT_TYPES = frozenset({*ops.CONSTANT_TYPES, torch.device})
cdef list NOTHING = []  # shared, so never added to
cdef object REFUSED = object()


@cython.final
cdef class Place:
    """A site and its stage, with what is needed of the site and of its op's spec."""

    cdef object spec, site, scope
    cdef tuple stack
    cdef int stage
    cdef bint is_ordinary, is_view, is_detach, writes

    def __init__(self, spec, site, int stage, scope):
        self.spec, self.site, self.stack, self.stage = spec, site, site.stack, stage
        self.scope = scope  # the very string whose address is in the key
        self.is_ordinary, self.writes = spec.is_ordinary, spec.writes
        self.is_view, self.is_detach = spec.kind is VIEW, spec.op == "detach"


@cython.final
cdef class QuickCall(Call):
    """`Observer` can finish it, as it can any call."""

    cdef Place place
    cdef bint is_read, is_on_host
    # Of the first tensor among the arguments.
    cdef object storage
    cdef Extent extent
    cdef Memory memory


@cython.final
cdef class Express:
    cdef object observer, timeline, steps, stacks
    cdef RLock lock
    cdef Threads threads
    cdef Weights weights
    cdef Keeper keeper
    cdef Extents extents
    cdef Table specs, known_stacks, places
    cdef dict constants
    cdef Py_ssize_t most_nodes

    def __init__(self, observer):
        recorder = observer.recorder
        self.observer, self.most_nodes = observer, recorder.most_nodes
        self.timeline, self.steps = recorder.timeline, recorder.steps
        self.stacks, self.keeper, self.lock = recorder.stacks, recorder.keeper, recorder.lock
        self.threads, self.weights = Threads(observer.local), Weights(observer)
        self.extents = Extents(observer.tracker.plans)
        self.specs, self.known_stacks, self.places = Table(), Table(), Table()
        self.constants = {}
        self.stacks.on_forgetting.append(self.forget_stacks)

    def forget_stacks(self):
        self.known_stacks.clear()
        self.places.clear()

    def begin(self, func, types, tuple args, dict kwargs):
        cdef Word key = identity(func)
        spec = self.specs.get(&key, 1)
        if spec is None:
            spec = self.observer.spec_to_log(func, types, args)
            if spec is None:
                return None
            if not spec.is_composite:
                self.specs.put(&key, 1, spec)
        cdef QuickCall call = None
        clock.stop()  # Unlike in Python, no signal handler can run between this and `try`.
        try:
            self.lock.acquire()
            try:
                call = self.start(spec, args, kwargs)
            finally:
                self.lock.release()
        except BaseException:
            clock.go()
            raise
        call.lead = clock.lead()
        call.began = clock.start_op()
        return call

    def end(self, QuickCall call, result):
        call.took = clock.end_op(call.began, now())
        try:
            if call.events is not None:
                call.events.close()
            self.lock.acquire()
            try:
                self.finish(call, result)
            finally:
                self.lock.release()
        finally:
            clock.go()

    cdef QuickCall start(self, spec, tuple args, dict kwargs):
        cdef QuickCall call = self.locate(spec, stack_of_op(self.stacks, self.known_stacks, 1, None))
        if call.place.is_ordinary and self.extents.are_usable():
            call.is_read = self.read_arguments(call, args, kwargs)
        if not call.is_read:
            self.observer.reading_at = call.place.stack or call.site.related
            self.observer.read_arguments(call, args, kwargs)
        elif call.place.writes:
            call.written = [call.tensors[0]]
            self.before_write(call)
        return call

    cdef finish(self, QuickCall call, result):
        cdef OpLog log = call.log
        if not (call.is_read and log is self.timeline.log and self.add_outputs(call, result)):
            return self.observer.end(call, result)
        if call.is_differentiable:
            self.threads.current().note_autograd_nodes(call.site, log, next_sequence_number())
        log.add(call.site, call.stage, call.arguments, call.inputs, call.forward)
        call.note_time()

    def read_all(self, tensors, stack):
        cdef list values = []
        cdef OpLog log = self.timeline.log
        for tensor in tensors:
            storage, value = plain_storage(tensor), None
            memory = known_memory(storage)
            if memory is not None and memory.serial == log.serial and self.extents.are_usable():
                value = ready_value(memory, self.extents.find(tensor, storage))
            if value is None or value.row is UNREAD:
                value = self.observer.read(tensor, stack)
            values.append(value)
        return values

    def read_weights(self, tensors, stack):
        cdef list values = []
        cdef OpLog log = self.timeline.log
        cdef ThreadState thread = self.threads.current()
        cdef bint is_usable = self.extents.are_usable()
        for tensor in tensors:
            value = self.read_weight(log, tensor, stack, thread) if is_usable else None
            if value is None:
                value = self.observer.read_weights([tensor], stack)[0]
                is_usable = self.extents.are_usable()
            values.append(value)
        return values

    cdef Value read_weight(self, OpLog log, tensor, stack, ThreadState thread):
        storage = plain_storage(tensor)
        cdef Memory memory = known_memory(storage)
        cdef Extent extent = None if memory is None else self.extents.find(tensor, storage)
        cdef Value value = None if extent is None else self.weights.known(memory, extent.layout)
        if value is None or not is_finite(value.row):
            return None
        if memory.serial == log.serial:
            return value
        return self.weights.add_leaf(log, memory, value, storage, stack, thread)

    cdef QuickCall locate(self, spec, tuple stack):
        cdef QuickCall call = QuickCall.__new__(QuickCall)
        cdef tuple related = ()
        cdef ThreadState thread = self.threads.current()
        cdef int stage = thread.stage
        node, scope = current_autograd_node(), thread.scope
        call.spec, call.log, call.forward = spec, self.timeline.log, -1
        cdef bint may_cut = len(call.log.sites) > self.most_nodes
        if node is not None or stage == BACKWARD:
            stage = BACKWARD
            caller = self.observer.backward_thread
            scope, related, call.forward = thread.forward_of(
                thread.maker_of_node(node, caller), caller, call.log.serial
            )
        elif stage != OPTIMIZER and self.steps.anchor is not None:
            may_cut = True
        cdef Word[5] key = [
            identity(spec), identity(stack), identity(scope), identity(related), stage
        ]
        call.place = <Place>self.places.get(key, 5)
        cdef Call located
        if call.place is None or may_cut:
            located = self.observer.locate(spec, stack)
            if call.place is None:
                call.place = Place(spec, located.site, located.stage, scope)
                self.places.put(key, 5, call.place)
            call.log, call.forward = located.log, located.forward
            call.is_differentiable = located.is_differentiable
        else:
            call.is_differentiable = <long long>next_sequence_number() != thread.makers.sequence
        call.site, call.stage = call.place.site, call.place.stage
        return call

    cdef bint read_arguments(self, QuickCall call, tuple args, dict kwargs) except -1:
        """Changes nothing but the call."""
        if call.place.writes and not (args and is_plain(args[0])):
            return False
        call.inputs, call.tensors, call.written = [], [], NOTHING
        cdef dict named = {} if kwargs else None
        if named is not None:
            for name, argument in kwargs.items():
                named[name] = encoded = self.encode(call, argument)
                if encoded is REFUSED or call.inputs:
                    return False
        cdef tuple arguments = self.encode_all(call, args, 1)
        if arguments is None:
            return False
        put(arguments, len(args), named)
        call.arguments, call.is_on_host = arguments, named is None and call.memory is not None
        return True

    cdef tuple encode_all(self, QuickCall call, items, int spare):
        """None if any is refused. The caller must fill the `spare` places at the end."""
        cdef tuple encoded = PyTuple_New(len(items) + spare)
        cdef Py_ssize_t at
        for at in range(len(encoded) - spare):
            item = self.encode(call, items[at])
            if item is REFUSED:
                return None
            put(encoded, at, item)
        return encoded

    cdef encode(self, QuickCall call, argument):
        kind = type(argument)
        if argument is None or kind is int or kind is float or kind is bool:
            return argument
        if is_plain(argument):
            return INPUT if self.read(call, argument) else REFUSED
        if kind is list:
            items = self.encode_all(call, argument, 0)
            return REFUSED if items is None else items
        if kind in CONSTANT_TYPES:
            return self.constant(argument)
        return ops.encode_constant(argument) if kind is str else REFUSED

    cdef constant(self, argument):
        if argument not in self.constants:
            self.constants[argument] = ops.encode_constant(argument)
        return self.constants[argument]

    cdef bint read(self, QuickCall call, tensor) except -1:
        storage = plain_storage(tensor)
        cdef Memory memory = known_memory(storage)
        if memory is None or memory.serial != call.log.serial:
            return False
        cdef Extent extent = self.extents.find(tensor, storage)
        cdef Value value = ready_value(memory, extent)
        if value is None or not value.backed:
            return False
        if call.memory is None:
            call.memory, call.storage, call.extent = memory, storage, extent
        call.inputs.append(value)
        call.tensors.append(tensor)
        return True

    cdef before_write(self, QuickCall call):
        cdef Memory memory = call.memory
        if memory.held:
            address = call.extent.address_in(call.storage, 0)
            self.keeper.before_write(memory, call.extent.layout, True, address)
        if memory.is_weight and call.stage == OPTIMIZER:
            call.log.weight_writes.add(len(call.log.sites))
        elif memory.is_weight:
            self.observer.writes_weight(call, memory)

    cdef bint add_outputs(self, QuickCall call, result) except -1:
        """Changes nothing unless it succeeds."""
        if call.place.writes:
            is_same = result is call.written[0]
            return is_same and self.add_write(call, call.extent.address_in(call.storage, 0))
        kind = type(result)
        if kind is tuple or kind is list:
            outputs = [self.inspect(call, item) for item in result if item is not None]
            return None not in outputs and self.add_several(call, outputs)
        if not (result is None or kind is int or kind is float or kind is bool):
            output = self.inspect(call, result)
            if output is None:
                return False
            self.add_output(call, output[0], output[1], output[2])
        return True

    cdef tuple inspect(self, QuickCall call, tensor):
        """The storage, layout and row of an output, or None if it is not for the shortcut."""
        storage = plain_storage(tensor)
        if storage is None or not (call.is_on_host or tensor.is_cpu):
            return None
        cdef Extent extent = self.extents.find(tensor, storage)
        if extent is None:
            return None
        row = self.row_of_output(call, storage, extent, extent.address_in(storage, self.extents.base))
        return None if row is None else (storage, extent.layout, row)

    cdef row_of_output(self, QuickCall call, storage, Extent extent, size_t address):
        """None unless it is finite, and is new or a view as expected."""
        if storage is not call.storage if call.place.is_view else hasattr(storage, "_tdbg"):
            return None
        if call.place.is_view and extent.has_same_elements(call.extent):
            row = (<Value>call.inputs[0]).row
        else:
            row = summarize(extent, address, call.log.is_light)
        return row if is_finite(row) else None

    cdef bint add_several(self, QuickCall call, list outputs) except -1:
        if not (call.place.is_view or have_own_storages(outputs)):
            return False
        for storage, layout, row in outputs:
            self.add_output(call, storage, layout, row)
        return True

    cdef add_output(self, QuickCall call, storage, layout, row):
        if call.place.is_view:
            call.log.add_value(call.memory, layout, row, True)
            if call.place.is_detach:
                call.memory.detached_at = call.place.stack
        else:
            storage._tdbg = memory = call.log.add_memory()
            note_write(call.log, memory, layout, row, True, call.place.stack)

    cdef bint add_write(self, QuickCall call, size_t address) except -1:
        cdef OpLog log = call.log
        may_skip = log.is_light and self.weights.may_skip_write(call.memory, log, call.place.stack)
        row = summarize(call.extent, address, may_skip)
        if not is_finite(row):
            return False
        call.memory.overwrite(call.extent.layout)
        if call.stage != OPTIMIZER:
            self.threads.current().note_write(call.site, log)
        note_write(log, call.memory, call.extent.layout, row, True, call.place.stack)
        return True


cdef Memory known_memory(storage):
    """None if it may have been written unseen."""
    cdef Memory memory = getattr(storage, "_tdbg", None)
    return None if memory is None or memory.exposed_at or not is_resizable(storage) else memory


cdef Value ready_value(Memory memory, Extent extent):
    cdef Value value = None if extent is None else memory.value_in(extent.layout)
    return value if value is not None and value.ready else None


cdef bint have_own_storages(list outputs) except -1:
    return len({identity((<tuple>output)[0]) for output in outputs}) == len(outputs)


cdef summarize(Extent extent, size_t address, bint may_skip):
    """None if the elements cannot be read."""
    if not address:
        return None
    return UNREAD if may_skip and not extent.is_small else extent.summarize(address)


cdef inline void put(tuple new, Py_ssize_t at, item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(new, at, item)
