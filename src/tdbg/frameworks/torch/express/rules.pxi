# What the shortcuts of both engines do alike.

from cpython.bytes cimport PyBytes_AS_STRING
from libc.string cimport memcmp

from tdbg.capture import log as op_log
from tdbg.capture.clock import CLOCK
from tdbg.model import op as op_model
from tdbg.model.summary import FINITE_PREFIX

cdef extern from "Python.h":
    void *PyThreadState_Get()
    uint64_t PyThreadState_GetID(void *)

cdef int BACKWARD = op_model.Stage.BACKWARD, OPTIMIZER = op_model.Stage.OPTIMIZER
cdef object LEAF = op_model.Kind.LEAF
cdef bytes FINITE = FINITE_PREFIX, UNREAD = op_log.UNREAD
cdef tuple NO_FACTS = (None,)
cdef Clock clock = CLOCK


@cython.final
cdef class Threads:
    """A cache in front of the observer's `threading.local`."""

    cdef object local
    cdef ThreadState last
    cdef uint64_t last_id

    def __init__(self, local):
        self.local = local

    cdef ThreadState current(self):
        cdef uint64_t thread_id = PyThreadState_GetID(PyThreadState_Get())  # never used twice
        if self.last is None or thread_id != self.last_id:
            self.last, self.last_id = self.local.state, thread_id
        return self.last


@cython.final
cdef class Weights:
    """Their leaves, and which of their writes light mode reads."""

    cdef object observer
    cdef Keeper keeper
    cdef Table sites, interim_writes
    cdef Py_ssize_t first_serial

    def __init__(self, observer):
        self.observer, self.keeper = observer, observer.recorder.keeper
        self.sites, self.interim_writes = Table(), Table()
        self.first_serial = observer.tracker.storages.first_serial

    cdef Value known(self, Memory memory, layout):
        """Its latest value, if that may serve for the open block."""
        cdef Value value = memory.value_in(layout)
        if value is None or not (value.ready and memory.is_weight) or value.row is UNREAD:
            return None
        return value if memory.serial >= self.first_serial else None

    cdef Value add_leaf(self, OpLog log, Memory memory, Value old, storage, stack, ThreadState thread):
        """Nearly every weight needs one once a step, with the summary that it last had."""
        cdef Word[3] key = [identity(stack), identity(thread.scope), identity(memory.last_write)]
        found = self.sites.get(key, 3)
        if found is None:
            found = self.observer.pseudo_site(LEAF, stack, memory.last_write), thread.scope
            self.sites.put(key, 3, found)
        memory.enter_block(log.serial, len(log.memories))
        log.memories.append(memory)
        cdef Value value = log.add_write(memory, old.layout, old.row, True)
        log.add((<tuple>found)[0], thread.stage, NO_FACTS, ())
        self.keeper.keep(value, memory, storage, False)
        return value

    cdef bint may_skip_write(self, Memory memory, OpLog log, tuple stack) except -1:
        """An update writes a weight several times, and only the last is worth a summary."""
        if not memory.is_weight:
            return memory.last_written is None
        cdef Word key = identity(memory.last_write)
        is_rewritten = memory.written_in == log.serial and memory.last_write is not stack
        if is_rewritten and self.interim_writes.get(&key, 1) is None:
            self.interim_writes.put(&key, 1, memory.last_write)
        key = identity(stack)
        if self.interim_writes.get(&key, 1) is None:
            log.unread_weights.discard(memory)
            return False
        log.unread_weights.add(memory)  # For this weight, it may be the last write after all.
        return True


cdef inline Value note_write(OpLog log, Memory memory, layout, row, bint is_ready, tuple stack):
    memory.last_write, memory.written_in = stack, log.serial
    return log.add_write(memory, layout, row, is_ready)


cdef inline bint is_finite(row) noexcept:
    return type(row) is bytes and not memcmp(PyBytes_AS_STRING(row), <char *>FINITE, len(FINITE))
