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

cdef extern from *:
    """
    #include <structmember.h>
    #define slot_offset(descriptor) ((PyMemberDescrObject *)(descriptor))->d_member->offset
    """
    Py_ssize_t slot_offset(object descriptor)

cdef object INPUT = op_model.INPUT, OUTPUT = op_model.OUTPUT
cdef bytes NO_ROW = summary.NO_ROW


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class QuickCall:
    """The tensors of its op hold the rest. They borrow it from these."""

    cdef Place place
    cdef OpLog log
    cdef tuple arguments
    cdef Py_ssize_t forward
    cdef bint is_differentiable, is_on_device, writes


@cython.final
cdef class SlowCall(Call):
    cdef public tuple given  # the arguments, as a mode would have them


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
                self.set_row(log, value, self.row_of(&found, extent, False))
            return value
        value = self.weights.known(memory, extent.layout) if is_weight else None
        if value is None:
            return None
        storage = reader.storage_object(found.storage)
        value = self.weights.add_leaf(log, memory, value, storage, stack, self.threads.current())
        self.set_row(log, value, value.row)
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
            if may_be_quick and self.read_inputs(call, op):
                return call
            self.observer.reading_at = call.place.stack or call.place.site.related
            if may_be_quick and self.add_leaves(call, op) and self.read_inputs(call, op):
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
                is_logged = self.add(<QuickCall>given, op)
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

    cdef bint read_inputs(self, QuickCall call, TdbgOp *op) except -1:
        """Changes nothing unless it succeeds."""
        cdef Place place = call.place
        cdef TdbgSide *side = &op.sides[<int>TDBG_INPUT]
        cdef TdbgTensor *tensor
        cdef Extent extent
        cdef Memory memory
        cdef Value value
        cdef int at
        for at in range(side.count):
            tensor, extent = &side.tensors[at], place.extent(op, TDBG_INPUT, at, self.extents)
            tensor.extent, tensor.memory = <void *>extent, self.memories.at(tensor.storage)
            if extent is None or tensor.memory == NULL or not tensor.is_resizable:
                return False
            memory, tensor.value = <Memory>tensor.memory, NULL
            if memory.serial != call.log.serial or memory.exposed_at:
                return False
            if place.is_indexed and not at and extent.is_large and not memory.is_weight:
                return False
            if place.role(tensor) != OVERWRITE:
                value = memory.value_in(extent.layout)
                if value is None:
                    return False
                if not (value.backed if value.ready else self.may_stay_unread(place, memory)):
                    return False
                tensor.value = <void *>value
            call.is_on_device |= extent.summarize is None
        call.arguments = place.arguments_of(op)
        for at in range(side.count if place.writes else 0):
            if place.role(&side.tensors[at]) >= UPDATE:
                call.writes = True
                self.before_write(call, &side.tensors[at])
        return True

    cdef bint may_stay_unread(self, Place place, Memory memory) except -1:
        """DDP takes a view of its buckets for each gradient and buffer."""
        return place.form == VIEW and self.tracker.is_in_flight(memory)

    cdef bint add_leaves(self, QuickCall call, TdbgOp *op) except -1:
        """For inputs from before the block. False if it is not as simple as that."""
        cdef TdbgSide *side = &op.sides[<int>TDBG_INPUT]
        cdef PyObject *memory
        cdef int at, role
        for at in range(side.count):
            memory, role = self.memories.at(side.tensors[at].storage), call.place.role(&side.tensors[at])
            if call.place.is_indexed or not side.tensors[at].is_resizable:
                return False
            if memory != NULL and ((<Memory>memory).exposed_at or (<Memory>memory).is_unwritten):
                return False
            if role != OVERWRITE:
                self.tracker.read(reader.tensor(op, TDBG_INPUT, at), role != PEEK)
        return True

    cdef before_write(self, QuickCall call, TdbgTensor *tensor):
        cdef Memory memory = <Memory>tensor.memory
        cdef Extent extent = <Extent>tensor.extent
        cdef size_t address = extent.address(tensor) if extent.is_in(tensor) else 0
        if memory.held:
            self.keeper.before_write(memory, extent.layout, True, address)
        if memory.is_weight and call.place.stage == OPTIMIZER:
            call.log.weight_writes.add(len(call.log.sites))
        elif memory.is_weight:
            self.observer.writes_weight(located(call), memory)

    cdef bint add(self, QuickCall call, TdbgOp *op) except -1:
        """Changes nothing unless it succeeds."""
        cdef OpLog log = call.log
        cdef Place place = call.place
        cdef TdbgSide *inputs = &op.sides[<int>TDBG_INPUT]
        cdef ThreadState thread = self.threads.current()
        cdef int at
        if <PyObject *>log != self.log[0] or not self.find_outputs(call, op):
            return False
        cdef list rows = self.rows
        del rows[:]
        if call.is_on_device and op.sides[<int>TDBG_OUTPUT].count > 1:
            with self.devices.together():
                self.read_outputs(call, op, rows)
        elif not self.read_outputs(call, op, rows):
            return False
        for at in range(len(rows)):
            self.add_output(call, op, &op.sides[<int>TDBG_OUTPUT].tensors[at], rows[at])
        if call.writes and place.stage != OPTIMIZER:
            thread.note_write(place.site, log)
        if call.is_differentiable:
            thread.note_autograd_nodes(place.site, log, op.sequence)
        for at in range(inputs.count):
            if inputs.tensors[at].value != NULL:
                log.inputs.append(<object>inputs.tensors[at].value)
        log.add(place.site, place.stage, call.arguments, (), call.forward)
        log.times.put(len(log.sites) - 1, op.lead, op.took)
        return True

    cdef bint find_outputs(self, QuickCall call, TdbgOp *op) except -1:
        cdef Place place = call.place
        cdef TdbgSide *side = &op.sides[<int>TDBG_OUTPUT]
        cdef TdbgTensor *tensor
        cdef Extent extent
        cdef int at
        if not side.is_plain:
            return False
        for at in range(side.count):
            tensor, extent = &side.tensors[at], place.extent(op, TDBG_OUTPUT, at, self.extents)
            if extent is None or not extent.is_in(tensor):
                return False
            # A copy to the host may not have arrived, and only the host's rows can be judged here.
            if call.is_on_device and extent.summarize is not None and not extent.is_empty:
                return False
            tensor.extent, tensor.memory = <void *>extent, self.memories.at(tensor.storage)
            if tensor.memory != NULL and (<Memory>tensor.memory).serial != call.log.serial:
                return False
            if place.form == VIEW and not is_view_of_first(tensor, op):
                return False
            if place.may_reach_beyond and not first_value(op).layout.covers(extent.layout):
                return False
        return True

    cdef bint read_outputs(self, QuickCall call, TdbgOp *op, list rows) except -1:
        """False if a NaN or Inf seems to be born here, which takes a closer look at the inputs."""
        cdef TdbgSide *side = &op.sides[<int>TDBG_OUTPUT]
        cdef Place place = call.place
        cdef TdbgTensor *tensor
        cdef Extent extent
        cdef int at
        for at in range(side.count):
            tensor = &side.tensors[at]
            extent = <Extent>tensor.extent
            if place.form == ALLOCATE or (place.form == VIEW and not first_value(op).ready):
                row = NO_ROW
            elif place.form == VIEW and has_same_elements(extent, first_value(op)):
                row = first_value(op).row
            elif place.is_copy and (row := self.row_of_copy(op, extent)):
                pass
            elif call.log.is_light and not extent.is_small and self.may_skip(call, tensor):
                row = UNREAD
            else:
                row = self.row_of(tensor, extent, place.form == COMPUTE)
                if type(row) is bytes and not is_finite(row) and is_birth(call, op):
                    return False
            rows.append(row)
        return True

    cdef row_of_copy(self, TdbgOp *op, Extent extent):
        cdef TdbgSide *inputs = &op.sides[<int>TDBG_INPUT]
        if inputs.count != 2:
            return None
        return self.tracker.row_of_copy(<Value>inputs.tensors[1].value, extent.layout)

    cdef bint may_skip(self, QuickCall call, TdbgTensor *tensor) except -1:
        if tensor.memory == NULL or call.place.form == VIEW:
            return True
        return self.weights.may_skip_write(<Memory>tensor.memory, call.log, call.place.stack)

    cdef row_of(self, TdbgTensor *tensor, Extent extent, bint is_fresh):
        if extent.summarize is not None:
            return extent.summarize(extent.address(tensor))
        return self.devices.start(reader.storage_object(tensor.storage), extent.layout, is_fresh)

    cdef add_output(self, QuickCall call, TdbgOp *op, TdbgTensor *tensor, row):
        cdef OpLog log = call.log
        cdef Place place = call.place
        cdef Extent extent = <Extent>tensor.extent
        cdef PyObject *known = self.memories.at(tensor.storage)
        cdef Memory memory = log.add_memory() if known == NULL else <Memory>known
        cdef Value value
        if known == NULL:
            self.memories.put(tensor.storage, memory)
        if place.form == VIEW:
            value = log.add_value(memory, extent.layout, row, row is not NO_ROW)
            value.backed = first_value(op).backed
            if place.is_detach:
                memory.detached_at = place.stack
        else:
            if call.writes and known != NULL:
                memory.overwrite(extent.layout)
                if extent.summarize is None and <object>self.anchor[0] is not None:
                    self.tracker.wrote_after_update(memory)
            value = note_write(log, memory, extent.layout, row, row is not NO_ROW, place.stack)
            if place.form == ALLOCATE:
                memory.is_unwritten, memory.holes = True, extent.layout
        self.set_row(log, value, row)

    cdef inline set_row(self, OpLog log, Value value, row):
        value.row = row
        if not is_finite(row):
            self.tracker.set_row(value, row)


include "logger/entries.pxi"


cdef inline Value first_value(TdbgOp *op):
    """Of a view op's inputs."""
    return <Value>op.sides[<int>TDBG_INPUT].tensors[0].value


cdef inline bint is_view_of_first(TdbgTensor *output, TdbgOp *op) noexcept:
    cdef TdbgSide *inputs = &op.sides[<int>TDBG_INPUT]
    return inputs.count and inputs.tensors[0].storage == output.storage


cdef inline bint has_same_elements(Extent view, Value source) except -1:
    return view.layout is source.layout or view.layout.has_same_elements(source.layout)


cdef bint is_birth(QuickCall call, TdbgOp *op) except -1:
    """Of an op with a non-finite output: whether all that it read is known to be finite."""
    cdef TdbgSide *inputs = &op.sides[<int>TDBG_INPUT]
    cdef int at
    if call.place.form == VIEW or call.writes:
        return False
    for at in range(inputs.count):
        if (<Value>inputs.tensors[at].value).row is UNREAD:
            return False
        if (<Value>inputs.tensors[at].value).is_nonfinite:
            return False
    return True


cdef SlowCall located(QuickCall call):
    cdef SlowCall slow = SlowCall.__new__(SlowCall)
    slow.spec, slow.site, slow.stage = call.place.spec, call.place.site, call.place.stage
    slow.log, slow.forward, slow.is_differentiable = call.log, call.forward, call.is_differentiable
    return slow


cdef SlowCall for_python(given, TdbgOp *op):
    """The call, with all that `Observer.read_arguments` would have given it."""
    if type(given) is SlowCall:
        return <SlowCall>given
    cdef QuickCall call = <QuickCall>given
    cdef SlowCall slow = located(call)
    cdef TdbgSide *inputs = &op.sides[<int>TDBG_INPUT]
    slow.arguments, slow.given = call.arguments, reader.arguments(op)
    slow.inputs, slow.tensors, slow.written = [], [], []
    for at in range(inputs.count):
        tensor = reader.tensor(op, TDBG_INPUT, at)
        if call.place.role(&inputs.tensors[at]) >= UPDATE:
            slow.written.append(tensor)
        if call.place.role(&inputs.tensors[at]) != OVERWRITE:
            slow.inputs.append(<object>inputs.tensors[at].value)
            slow.tensors.append(tensor)
    return slow
