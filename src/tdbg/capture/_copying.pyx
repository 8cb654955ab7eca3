"""Twins of two functions of `ctypes`, made for copies that will most likely never be read."""

from cpython.bytes cimport PyBytes_FromStringAndSize

cdef extern from *:
    """
    #include <stdint.h>
    #include <string.h>
    #ifdef __SSE2__
    #include <emmintrin.h>
    #endif

    /* Streaming stores neither fetch the old content nor push the program's data out of cache. */
    static void copy_past_cache(char *to, const char *from, size_t size) {
        size_t done = 0;
    #ifdef __SSE2__
        enum { LINE = 64 };
        size_t head = -(uintptr_t)to % LINE;
        if (head < size) {
            memcpy(to, from, head);
            for (done = head; size - done >= LINE; done += LINE) {
                for (size_t at = done; at < done + LINE; at += sizeof(__m128i)) {
                    __m128i bytes = _mm_loadu_si128((const __m128i *)(from + at));
                    _mm_stream_si128((__m128i *)(to + at), bytes);
                }
            }
            _mm_sfence();
        }
    #endif
        memcpy(to + done, from + done, size - done);
    }
    """
    void copy_past_cache(char *to, const char *source, size_t size) nogil


def string_at(size_t address, Py_ssize_t size):
    return PyBytes_FromStringAndSize(<char *>address, size)


def memmove(size_t to, size_t source, size_t size):
    """The two must not overlap."""
    with nogil:
        copy_past_cache(<char *>to, <char *>source, size)
