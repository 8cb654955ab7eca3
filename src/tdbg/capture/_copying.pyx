"""`ctypes.string_at`, without the microseconds that a call through `ctypes` takes."""

from cpython.bytes cimport PyBytes_FromStringAndSize


def string_at(size_t address, Py_ssize_t size):
    return PyBytes_FromStringAndSize(<char *>address, size)
