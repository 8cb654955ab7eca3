# After an op has run: the summaries of its outputs, and its node.


cdef bint log_op(NativeLogger logger, QuickCall call, TdbgOp *op) except -1:
    """Changes nothing unless it succeeds."""
    cdef OpLog log = call.log
    cdef Place place = call.place
    cdef TdbgSide *inputs = &op.sides[<int>TDBG_INPUT]
    cdef ThreadState thread = logger.threads.current()
    cdef int at
    if <PyObject *>log != logger.log[0] or not find_outputs(logger, call, op):
        return False
    cdef list rows = logger.rows
    del rows[:]
    if call.is_on_device and op.sides[<int>TDBG_OUTPUT].count > 1:
        with logger.devices.together():
            read_outputs(logger, call, op, rows)
    elif not read_outputs(logger, call, op, rows):
        return False
    for at in range(len(rows)):
        add_output(logger, call, op, &op.sides[<int>TDBG_OUTPUT].tensors[at], rows[at])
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


cdef bint find_outputs(NativeLogger logger, QuickCall call, TdbgOp *op) except -1:
    cdef Place place = call.place
    cdef TdbgSide *side = &op.sides[<int>TDBG_OUTPUT]
    cdef TdbgTensor *tensor
    cdef Extent extent
    cdef int at
    if not side.is_plain:
        return False
    for at in range(side.count):
        tensor, extent = &side.tensors[at], place.extent(op, TDBG_OUTPUT, at, logger.extents)
        if extent is None or not extent.is_in(tensor):
            return False
        # A copy to the host may not have arrived, and only the host's rows can be judged here.
        if call.is_on_device and extent.summarize is not None and not extent.is_empty:
            return False
        tensor.extent, tensor.memory = <void *>extent, logger.memories.at(tensor.storage)
        if tensor.memory != NULL and (<Memory>tensor.memory).serial != call.log.serial:
            return False
        if place.form == VIEW and not is_view_of_first(tensor, op):
            return False
        if place.may_reach_beyond and not first_value(op).layout.covers(extent.layout):
            return False
    return True


cdef bint read_outputs(NativeLogger logger, QuickCall call, TdbgOp *op, list rows) except -1:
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
        elif place.is_copy and (row := row_of_copy(logger, op, extent)):
            pass
        elif call.log.is_light and not extent.is_small and may_skip(logger, call, tensor):
            row = UNREAD
        else:
            row = row_of(logger, tensor, extent, place.form == COMPUTE)
            if type(row) is bytes and not is_finite(row) and is_birth(call, op):
                return False
        rows.append(row)
    return True


cdef row_of_copy(NativeLogger logger, TdbgOp *op, Extent extent):
    cdef TdbgSide *inputs = &op.sides[<int>TDBG_INPUT]
    if inputs.count != 2:
        return None
    return logger.tracker.row_of_copy(<Value>inputs.tensors[1].value, extent.layout)


cdef bint may_skip(NativeLogger logger, QuickCall call, TdbgTensor *tensor) except -1:
    if tensor.memory == NULL or call.place.form == VIEW:
        return True
    return logger.weights.may_skip_write(<Memory>tensor.memory, call.log, call.place.stack)


cdef row_of(NativeLogger logger, TdbgTensor *tensor, Extent extent, bint is_fresh):
    if extent.summarize is not None:
        return extent.summarize(extent.address(tensor))
    return logger.devices.start(reader.storage_object(tensor.storage), extent.layout, is_fresh)


cdef add_output(NativeLogger logger, QuickCall call, TdbgOp *op, TdbgTensor *tensor, row):
    cdef OpLog log = call.log
    cdef Place place = call.place
    cdef Extent extent = <Extent>tensor.extent
    cdef PyObject *known = logger.memories.at(tensor.storage)
    cdef Memory memory = log.add_memory() if known == NULL else <Memory>known
    cdef Value value
    if known == NULL:
        logger.memories.put(tensor.storage, memory)
    if place.form == VIEW:
        value = log.add_value(memory, extent.layout, row, row is not NO_ROW)
        value.backed = first_value(op).backed
        if place.is_detach:
            memory.detached_at = place.stack
    else:
        if call.writes and known != NULL:
            memory.overwrite(extent.layout)
            if extent.summarize is None and <object>logger.anchor[0] is not None:
                logger.tracker.storages.wrote_after_update(memory)
        value = note_write(log, memory, extent.layout, row, row is not NO_ROW, place.stack)
        if place.form == ALLOCATE:
            memory.is_unwritten, memory.holes = True, extent.layout
    set_row(logger, log, value, row)


cdef inline set_row(NativeLogger logger, OpLog log, Value value, row):
    value.row = row
    if not is_finite(row):
        logger.tracker.storages.set_row(value, row)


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
