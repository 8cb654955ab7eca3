# cython: boundscheck=False, wraparound=False, auto_pickle=False
"""Logs what the native observer sees, with no interpreter for the common ops.

This is a shortcut, not a second set of rules. It covers plain tensors whose values the block
already has, and hands every other case to `Observer`, whose log it must equal.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

from tdbg.capture._lock cimport RLock
from tdbg.capture.clock cimport Clock
from tdbg.capture.keeper cimport Keeper
from tdbg.capture.log cimport Memory, OpLog, Value
from tdbg.frameworks.torch.calls cimport Call, ThreadState
from tdbg.frameworks.torch.makers cimport Maker
from tdbg.model.layout cimport Layout

from tdbg.capture import light
from tdbg.frameworks.torch import internals, ops
from tdbg.frameworks.torch import observer as observer_module
from tdbg.model import summary

include "../express/table.pxi"
include "../express/stacks.pxi"
include "../express/rules.pxi"
include "logger/bridge.pxi"
include "logger/memories.pxi"
include "logger/places.pxi"
include "logger/calls.pxi"

cdef extern from *:
    """
    #include <structmember.h>
    #define slot_offset(descriptor) ((PyMemberDescrObject *)(descriptor))->d_member->offset
    """
    Py_ssize_t slot_offset(object descriptor)

cdef object INPUT = op_model.INPUT, OUTPUT = op_model.OUTPUT
cdef bytes NO_ROW = summary.NO_ROW


@cython.final
cdef class NativeLogger:
    """What it cannot log by itself goes to the `NativeTap`, as a mode would see it."""

    cdef object observer, tracker, devices, tap, hooks, stacks, plain, owners, gpu_timer
    cdef readonly Memories memories
    cdef RLock lock
    cdef Keeper keeper
    cdef Threads threads
    cdef Weights weights
    cdef Extents extents
    cdef Table places, known_stacks
    cdef list probes, rows
    cdef Py_ssize_t most_nodes
    # Attributes of other objects, which each op reads.
    cdef PyObject **log
    cdef PyObject **anchor
    cdef PyObject **boundary
    cdef PyObject **backward_thread
    cdef PyObject **layouts
    cdef PyObject **pausing
    cdef PyObject **is_active

    def __init__(self, observer, tap, hooks):
        recorder, tracker = observer.recorder, observer.tracker
        self.observer, self.tracker, self.devices = observer, tracker, tracker.devices
        self.tap, self.hooks, self.stacks, self.probes = tap, hooks, recorder.stacks, recorder.probes
        self.lock, self.keeper, self.most_nodes = recorder.lock, recorder.keeper, recorder.most_nodes
        self.memories, self.threads, self.weights = Memories(), Threads(observer.local), Weights(observer)
        self.known_stacks, self.rows, self.owners = Table(), [], []
        self.gpu_timer = observer.gpu_timer
        self.stacks.on_forgetting.append(self.forget_stacks)
        self.log = self.slot(recorder.timeline, "log")
        self.anchor = self.slot(recorder.steps, "anchor")
        self.boundary = self.slot(recorder.stacks, "boundary")
        self.backward_thread = self.slot(observer, "backward_thread")
        self.layouts = self.slot(tracker.plans, "plain")
        self.pausing = self.slot(tap, "pausing")
        self.is_active = self.slot(hooks, "is_active")

    cdef PyObject **slot(self, owner, name) except NULL:
        descriptor = getattr(type(owner), name)
        if type(descriptor).__name__ != "member_descriptor":
            raise TypeError(f"{name} is not among the __slots__ of {type(owner).__name__}")
        self.owners.append(owner)
        return <PyObject **>(<char *><PyObject *>owner + slot_offset(descriptor))

    def forget_stacks(self):
        self.known_stacks.clear()
        self.places.clear()

    def read_all(self, tensors, stack):
        return self.read_each(tensors, stack, False)

    def read_weights(self, tensors, stack):
        return self.read_each(tensors, stack, True)

    cdef list read_each(self, tensors, stack, bint are_weights):
        cdef list values = []
        with self.devices.together():
            for tensor in tensors:
                value = self.read(tensor, stack, are_weights)
                if value is None and are_weights:
                    value = self.observer.read_weights([tensor], stack)[0]
                values.append(self.observer.read(tensor, stack) if value is None else value)
        return values

    cdef Value read(self, tensor, stack, bint is_weight):
        cdef TdbgTensor found
        cdef Word[<int>TDBG_LONGEST_LAYOUT] words
        cdef OpLog log = <OpLog>self.log[0]
        cdef Value value
        reader.describe(tensor, &found, words)
        cdef PyObject *known = NULL if found.storage == NULL else self.memories.at(found.storage)
        if known == NULL or (<Memory>known).exposed_at or not found.is_resizable:
            return None
        cdef Memory memory = <Memory>known
        self.follow_layouts()
        cdef Extent extent = self.extents.find(words, found.layout_count)
        if extent is None:
            extent = self.extents.add(words, found.layout_count, tensor)
        if extent is None or not extent.is_in(&found):
            return None
        if memory.serial == log.serial and (memory.is_weight or not is_weight):
            value = memory.value_in(extent.layout)
            if value is None or not value.ready:
                return None
            if value.row is UNREAD:
                set_row(self, log, value, row_of(self, &found, extent, False))
            return value
        value = self.weights.known(memory, extent.layout) if is_weight else None
        if value is None:
            return None
        storage = reader.storage_object(found.storage)
        value = self.weights.add_leaf(log, memory, value, storage, stack, self.threads.current())
        set_row(self, log, value, value.row)
        return value

    cdef inline follow_layouts(self):
        """Layouts compare by identity, and `Plans` may have begun anew."""
        if self.layouts[0] != <PyObject *>self.plain:
            self.plain = <object>self.layouts[0]
            self.extents, self.places = Extents(self.tracker.plans), Table()

    cdef begin(self, TdbgOp *op):
        cdef QuickCall call
        cdef SlowCall slow
        cdef bint may_be_quick
        self.lock.acquire()  # Unlike in Python, no signal handler can run between this and `try`.
        try:
            call = self.locate(op)
            if call is None:
                return None
            may_be_quick = call.place.is_routine and op.sides[<int>TDBG_INPUT].is_plain
            may_be_quick &= <object>self.pausing[0] is None
            may_be_quick &= self.gpu_timer is None or not self.gpu_timer.is_due()
            if may_be_quick and read_inputs(self, call, op):
                return call
            self.observer.reading_at = call.place.stack or call.place.site.related
            if may_be_quick and add_leaves(self, call, op) and read_inputs(self, call, op):
                return call
            slow = located(call)
            slow.given = ((), {}) if slow.spec.is_import else reader.arguments(op)
            self.observer.read_arguments(slow, *slow.given)
            return slow
        finally:
            self.lock.release()

    cdef end(self, TdbgOp *op, given):
        cdef bint is_logged = False
        if type(given) is QuickCall:
            self.lock.acquire()
            try:
                is_logged = log_op(self, <QuickCall>given, op)
            finally:
                self.lock.release()
            if is_logged and not (self.probes and self.tap.is_probed((<QuickCall>given).place.site)):
                return
        cdef SlowCall call = for_python(given, op)
        call.lead, call.took = op.lead, op.took
        if call.events is not None:
            call.events.close()
        for at, tensor in self.tap.finish(call, reader.result(op), call.given, is_logged):
            reader.substitute(op, at, tensor)

    cdef QuickCall locate(self, TdbgOp *op):
        """None for an op that gets no node."""
        cdef QuickCall call = QuickCall.__new__(QuickCall)
        cdef ThreadState caller, thread = self.threads.current()
        cdef Maker maker = None
        cdef int stage = thread.stage
        cdef Call found
        scope, related = thread.scope, ()
        call.log, call.forward = <OpLog>self.log[0], -1
        cdef bint may_cut = len(call.log.sites) > self.most_nodes
        if op.is_in_node or stage == BACKWARD:
            stage, caller = BACKWARD, <ThreadState>self.backward_thread[0]
            if op.is_in_node:
                maker = thread.maker_of(op.node_number, op.is_write_to_view, caller)
            scope, related, call.forward = thread.forward_of(maker, caller, call.log.serial)
        elif stage != OPTIMIZER and <object>self.anchor[0] is not None:
            may_cut = True

        cdef Word[4 + LONGEST_PATH] key
        key[0], key[1], key[2], key[3] = <size_t>op.spec, identity(scope), identity(related), stage
        cdef int depth = frame_path(key + 4, LONGEST_PATH, 0, self.boundary[0])
        self.follow_layouts()
        call.place = <Place>self.places.get(key, 4 + depth)
        if call.place is not None and not may_cut:
            call.is_differentiable = op.sequence != thread.makers.sequence
            return call

        stack = stack_of_op(self.stacks, self.known_stacks, 0, self.tap)
        if stack is None:
            return None
        found = self.observer.locate(<object>op.spec, stack)
        call.log, call.forward = found.log, found.forward
        call.is_differentiable = found.is_differentiable
        if call.place is None:
            call.place = Place(found.spec, found.site, found.stage, scope)
            if depth < LONGEST_PATH:
                self.places.put(key, 4 + depth, call.place)
        return call


include "logger/inputs.pxi"
include "logger/outputs.pxi"
include "logger/entries.pxi"
