# What is known of an op that has run before at the same place.

from cpython.bytes cimport PyBytes_FromStringAndSize

cdef enum Form:
    COMPUTE, VIEW, ALLOCATE

cdef dict FORMS = {op_model.Kind.VIEW: VIEW, op_model.Kind.ALLOCATE: ALLOCATE}
cdef int PEEK = ops.PEEK, UPDATE = ops.UPDATE, OVERWRITE = ops.OVERWRITE


@cython.final
@cython.no_gc
cdef class Extent:
    """A `Plan`, with the fields that each op needs in C."""

    cdef Layout layout
    cdef object summarize  # or None, on a device
    cdef bytes words
    cdef bint is_small, is_large, is_empty

    def __init__(self, layout, bytes words):
        self.layout, self.summarize, self.words = layout, layout.summarize, words
        self.is_small, self.is_empty = light.is_always_read(layout), not layout.count
        self.is_large = layout.nbytes > observer_module.LARGE_BYTES

    cdef inline bint is_in(self, const TdbgTensor *tensor) noexcept:
        """Its storage may have been freed or shrunk under it."""
        return self.is_empty or (tensor.base and <long long>tensor.size >= self.layout.stop)

    cdef inline size_t address(self, const TdbgTensor *tensor) noexcept:
        """In host memory, or else 0."""
        is_readable = self.summarize is not None and not self.is_empty
        return tensor.base + self.layout.start if is_readable else 0


@cython.final
cdef class Extents:
    cdef object plans
    cdef Table known

    def __init__(self, plans):
        self.plans, self.known = plans, Table()

    cdef Extent find(self, const Word *words, int count):
        return <Extent>self.known.get(words, count)

    cdef Extent add(self, const Word *words, int count, tensor):
        """None unless its elements can be read."""
        storage, layout = self.plans.locate(tensor)
        if storage is None:
            return None
        extent = Extent(layout, as_bytes(words, count))
        self.known.put(words, count, extent)
        return extent


@cython.final
@cython.no_gc
cdef class Place:
    cdef object spec, site, scope
    cdef tuple stack
    cdef int stage
    cdef Form form
    cdef bint is_routine, writes, is_detach, is_indexed, is_copy, may_reach_beyond
    cdef bytes roles  # by argument
    # As they last were, which is how they most likely are.
    cdef list inputs, outputs
    cdef tuple arguments
    cdef bytes constants

    def __init__(self, spec, site, int stage, scope):
        self.spec, self.site, self.stack, self.stage = spec, site, site.stack, stage
        self.scope = scope  # the very string whose address is in the key
        self.form, self.is_routine = FORMS.get(spec.kind, COMPUTE), spec.is_routine
        self.writes, self.roles = spec.writes, bytes(spec.role_of.values())
        self.is_detach, self.is_indexed = spec.op == "detach", spec.is_indexed
        self.is_copy, self.may_reach_beyond = spec.is_copy, spec.may_reach_beyond
        self.inputs, self.outputs = [], []

    cdef inline int role(self, const TdbgTensor *tensor) noexcept:
        return PyBytes_AS_STRING(self.roles)[tensor.argument]

    cdef tuple arguments_of(self, TdbgOp *op):
        cdef TdbgWords words = op.constants
        if self.constants is None or not are_words(self.constants, words.start, words.count):
            self.arguments, self.constants = reader.encoded(op), as_bytes(words.start, words.count)
        return self.arguments

    cdef Extent extent(self, TdbgOp *op, int side, int at, Extents extents):
        cdef list last = self.inputs if side == TDBG_INPUT else self.outputs
        cdef TdbgTensor *tensor = &op.sides[side].tensors[at]
        cdef const Word *words = op.sides[side].layouts + tensor.layout_start
        while at >= len(last):
            last.append(None)
        cdef Extent extent = <Extent>last[at]
        if extent is None or not are_words(extent.words, words, tensor.layout_count):
            extent = extents.find(words, tensor.layout_count)
            if extent is None:
                extent = extents.add(words, tensor.layout_count, reader.tensor(op, side, at))
            last[at] = extent
        return extent


cdef inline bytes as_bytes(const Word *words, int count):
    return PyBytes_FromStringAndSize(<const char *>words, count * sizeof(Word))


cdef inline bint are_words(bytes known, const Word *words, int count) noexcept:
    cdef const Word *own = <const Word *>PyBytes_AS_STRING(known)
    cdef int at
    if <size_t>len(known) != count * sizeof(Word):
        return False
    for at in range(count):
        if own[at] != words[at]:
            return False
    return True
