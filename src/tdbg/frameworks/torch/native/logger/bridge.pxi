# See csrc/bridge.h.

cdef extern from "native/csrc/bridge.h":
    enum: TDBG_INPUT, TDBG_OUTPUT, TDBG_LONGEST_LAYOUT

    ctypedef struct TdbgWords:
        const Word *start
        int count

    ctypedef struct TdbgTensor:
        void *storage
        size_t base, size
        bint is_resizable
        int argument, layout_start, layout_count
        void *extent
        void *memory
        void *value

    ctypedef struct TdbgSide:
        TdbgTensor *tensors
        int count
        const Word *layouts
        bint is_plain

    ctypedef struct TdbgOp:
        PyObject *spec
        TdbgSide sides[2]
        TdbgWords constants
        long long sequence
        bint is_in_node, is_write_to_view
        Word node_number
        long long since, began, lead, took

    ctypedef struct TdbgReader:
        object (*encoded)(TdbgOp *)
        object (*tensor)(TdbgOp *, int side, int at)
        object (*arguments)(TdbgOp *)
        object (*result)(TdbgOp *)
        void (*substitute)(TdbgOp *, int at, object tensor) noexcept
        void (*describe)(object, TdbgTensor *, Word *layout) noexcept
        object (*storage_object)(void *)
        void (*follow)(void *) noexcept
        int (*is_freed)(void *) noexcept
        void (*unfollow)(void *) noexcept

    ctypedef struct TdbgLogger:
        object (*spec_of)(object, const char *, const char *)
        object (*constant)(object, object)
        object (*begin)(object, TdbgOp *)
        object (*end)(object, TdbgOp *, object)
        object (*fail)(object, TdbgOp *, object, const char *, int)
        PyObject *input_mark
        PyObject *output_mark

cdef const TdbgReader *reader  # A process has only one observer.
