# Before an op runs: the values of its inputs, and the leaves that it would overwrite.


cdef bint read_inputs(NativeLogger logger, QuickCall call, TdbgOp *op) except -1:
    """Changes nothing unless it succeeds."""
    cdef Place place = call.place
    cdef TdbgSide *side = &op.sides[<int>TDBG_INPUT]
    cdef TdbgTensor *tensor
    cdef Extent extent
    cdef Memory memory
    cdef Value value
    cdef int at
    for at in range(side.count):
        tensor, extent = &side.tensors[at], place.extent(op, TDBG_INPUT, at, logger.extents)
        tensor.extent, tensor.memory = <void *>extent, logger.memories.at(tensor.storage)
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
            if not (value.backed if value.ready else may_stay_unread(logger, place, memory)):
                return False
            tensor.value = <void *>value
        call.is_on_device |= extent.summarize is None
    call.arguments = place.arguments_of(op)
    for at in range(side.count if place.writes else 0):
        if place.role(&side.tensors[at]) >= UPDATE:
            call.writes = True
            before_write(logger, call, &side.tensors[at])
    return True


cdef bint may_stay_unread(NativeLogger logger, Place place, Memory memory) except -1:
    """DDP takes a view of its buckets for each gradient and buffer."""
    return place.form == VIEW and logger.tracker.is_in_flight(memory)


cdef bint add_leaves(NativeLogger logger, QuickCall call, TdbgOp *op) except -1:
    """For inputs from before the block. False if it is not as simple as that."""
    cdef TdbgSide *side = &op.sides[<int>TDBG_INPUT]
    cdef PyObject *memory
    cdef int at, role
    for at in range(side.count):
        memory = logger.memories.at(side.tensors[at].storage)
        role = call.place.role(&side.tensors[at])
        if call.place.is_indexed or not side.tensors[at].is_resizable:
            return False
        if memory != NULL and ((<Memory>memory).exposed_at or (<Memory>memory).is_unwritten):
            return False
        if role != OVERWRITE:
            logger.tracker.read(reader.tensor(op, TDBG_INPUT, at), role != PEEK)
    return True


cdef before_write(NativeLogger logger, QuickCall call, TdbgTensor *tensor):
    cdef Memory memory = <Memory>tensor.memory
    cdef Extent extent = <Extent>tensor.extent
    cdef size_t address = extent.address(tensor) if extent.is_in(tensor) else 0
    if memory.held:
        logger.keeper.before_write(memory, extent.layout, True, address)
    if memory.is_weight and call.place.stage == OPTIMIZER:
        call.log.weight_writes.add(len(call.log.sites))
    elif memory.is_weight:
        logger.observer.writes_weight(located(call), memory)
