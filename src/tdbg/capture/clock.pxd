# C types for the compiled form of clock.py.

cimport cython

cdef extern from *:
    """
    #include <time.h>
    static inline long long tdbg_now(void) {
        struct timespec time;
    #ifdef __APPLE__
        clock_gettime(CLOCK_UPTIME_RAW, &time); /* the one that Python calls monotonic */
    #else
        clock_gettime(CLOCK_MONOTONIC, &time);
    #endif
        return time.tv_sec * 1000000000LL + time.tv_nsec;
    }
    """
    long long _now_in_c "tdbg_now"() noexcept


cpdef long long now() noexcept


@cython.final
cdef class Clock:
    cdef long long _stopped_at, _went_at, _lost
    cdef public long long last_end
    cdef int _stops

    cpdef void stop(self) noexcept
    cpdef void stop_at(self, long long at) noexcept
    cpdef void go(self) noexcept
    cpdef long long reading(self) noexcept
    cpdef long long lead(self) noexcept
    cpdef long long start_op(self) noexcept
    cpdef long long end_op(self, long long began, long long at) noexcept


@cython.final
cdef class Times:
    cdef float[::1] _rows
    cdef bint _is_empty
    cdef dict _on_device

    cpdef put(self, Py_ssize_t node, float lead, float took)
