# An op between its start and its end, for the shortcut and for `Observer`.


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
