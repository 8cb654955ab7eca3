# What the observer calls. Each keeps `torch.compile` from tracing the Python code of ours.

from cpython.pycapsule cimport PyCapsule_New

cdef extern from *:
    """
    static int has_frame_hook(void) {
    #if PY_VERSION_HEX < 0x030F0000
        PyInterpreterState *interpreter = PyInterpreterState_Get();
        return _PyInterpreterState_GetEvalFrameFunc(interpreter) != _PyEval_EvalFrameDefault;
    #else
        return 1;
    #endif
    }
    """
    bint has_frame_hook() noexcept

cdef object set_compiler = internals.set_frame_compiler


cdef inline suspend_compiler():
    return set_compiler(None) if has_frame_hook() else None


cdef inline resume_compiler(compiler):
    if compiler is not None:
        set_compiler(compiler)


cdef spec_for_observer(logger, const char *name, const char *overload):
    compiler = suspend_compiler()
    try:
        return (<NativeLogger>logger).tap.spec_of(name.decode(), overload.decode())
    finally:
        resume_compiler(compiler)


cdef constant_for_observer(logger, value):
    return ops.encode_constant(value)


cdef begin_for_observer(logger, TdbgOp *op):
    cdef NativeLogger self = <NativeLogger>logger
    if not <object>self.is_active[0]:
        return None
    compiler = suspend_compiler()
    clock.stop_at(op.since)
    try:
        call = self.begin(op)
        if type(call) is SlowCall and self.tap.is_changed_at_pause(call):
            call = self.begin(op)
        if self.gpu_timer is not None and type(call) is SlowCall:
            self.gpu_timer.open(call, (<SlowCall>call).given[1])
        return call
    except Exception as error:
        self.hooks.on_bug(error)
    finally:
        op.lead = clock.lead()
        op.began = clock.start_op()
        resume_compiler(compiler)


cdef end_for_observer(logger, TdbgOp *op, call):
    cdef NativeLogger self = <NativeLogger>logger
    if not <object>self.is_active[0]:
        return None
    compiler = suspend_compiler()
    op.took = clock.end_op(op.began, op.since)
    try:
        self.end(op, call)
    except Exception as error:
        self.hooks.on_bug(error)
    finally:
        clock.go()
        resume_compiler(compiler)


cdef fail_for_observer(logger, TdbgOp *op, call, const char *message, int is_out_of_memory):
    cdef NativeLogger self = <NativeLogger>logger
    compiler = suspend_compiler()
    try:
        slow = for_python(call, op)
        text = message.decode("utf-8", "replace")
        return self.tap.on_failure(slow, text, is_out_of_memory, slow.given)
    except Exception as error:
        self.hooks.on_bug(error)
    finally:
        resume_compiler(compiler)


cdef TdbgLogger CALLS
CALLS.spec_of, CALLS.constant = spec_for_observer, constant_for_observer
CALLS.begin, CALLS.end, CALLS.fail = begin_for_observer, end_for_observer, fail_for_observer
CALLS.input_mark, CALLS.output_mark = <PyObject *>INPUT, <PyObject *>OUTPUT


def connect(capsule):
    """Takes the observer's calls, and gives it ours."""
    global reader
    reader = <const TdbgReader *>PyCapsule_GetPointer(capsule, "tdbg.reader")
    return PyCapsule_New(&CALLS, "tdbg.logger", NULL)
