/* What the observer and the logger know of each other.
 *
 * The observer is compiled on first use, and knows PyTorch. The logger, in _logger.pyx, is compiled
 * with tdbg, and knows the op log. Every call here needs the GIL. One that gives an object gives a
 * new reference, or NULL with an exception set. */
#pragma once

#include <Python.h>
#include <stdint.h>

enum { TDBG_MOST_DIMENSIONS = 16, TDBG_LONGEST_LAYOUT = 2 * TDBG_MOST_DIMENSIONS + 2 };
enum { TDBG_INPUT, TDBG_OUTPUT };

typedef struct {
    const uint64_t *start;
    int count;
} TdbgWords;

typedef struct {
    void *storage;     /* NULL unless it is a plain tensor in strided memory */
    size_t base, size; /* of its storage */
    int is_resizable;
    int argument;                   /* of an input: its number in the op's schema */
    int layout_start, layout_count; /* in the `layouts` of its side */
    void *extent, *memory, *value;  /* for the logger's own use */
} TdbgTensor;

/* The inputs are all tensors among the arguments. The outputs are those that the op returns, and
 * then the others that it writes. */
typedef struct {
    TdbgTensor *tensors;
    int count;
    const uint64_t *layouts; /* words, which are equal for equal layouts */
    int is_plain; /* All have a storage, and no argument is of a type that takes Python to encode. */
} TdbgSide;

typedef struct {
    PyObject *spec;
    TdbgSide sides[2];
    TdbgWords constants; /* equal for equal arguments, apart from the tensors */
    int64_t sequence;    /* the number that the next autograd node gets */
    /* Of the autograd node that is running. */
    int is_in_node, is_write_to_view;
    uint64_t node_number;
    /* When the observer last took over from the program, in nanoseconds of CLOCK_MONOTONIC. */
    int64_t since;
    int64_t began, lead, took; /* for the logger's own use */
} TdbgOp;

typedef struct {
    /* The arguments as the log has them. */
    PyObject *(*encoded)(TdbgOp *);
    PyObject *(*tensor)(TdbgOp *, int side, int at);
    /* A tuple and a dict, and the result, as a dispatch mode would have them. */
    PyObject *(*arguments)(TdbgOp *);
    PyObject *(*result)(TdbgOp *);
    /* Give the program another tensor in place of an output. */
    void (*substitute)(TdbgOp *, int at, PyObject *tensor);

    /* For any object. `layout` has room for TDBG_LONGEST_LAYOUT words. */
    void (*describe)(PyObject *, TdbgTensor *, uint64_t *layout);
    PyObject *(*storage_object)(void *storage);
    /* A weak reference, which keeps the address from going to another storage. */
    void (*follow)(void *storage);
    int (*is_freed)(void *storage);
    void (*unfollow)(void *storage);
} TdbgReader;

typedef struct {
    PyObject *(*spec_of)(PyObject *logger, const char *name, const char *overload);
    PyObject *(*constant)(PyObject *logger, PyObject *value);
    /* A call, or None for an op that gets no node. */
    PyObject *(*begin)(PyObject *logger, TdbgOp *);
    PyObject *(*end)(PyObject *logger, TdbgOp *, PyObject *call);
    /* True if the op should run again. */
    PyObject *(*fail)(PyObject *logger, TdbgOp *, PyObject *call, const char *message, int is_oom);
    PyObject *input_mark, *output_mark;
} TdbgLogger;
