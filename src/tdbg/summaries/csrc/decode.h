/* Turns runs of other types into float32 or float64, for which there are sweeps. */
#pragma once

#include <float.h>
#include <math.h>

#include "dtypes.h"
#include "vectors.h"

#ifdef __clang__
#define UNROLL_4 /* Clang unrolls by itself, and a hint would stop it from vectorizing. */
#else
#define UNROLL_4 _Pragma("GCC unroll 4")
#endif

/* Plain loops, which the compiler vectorizes where it can. `expression` converts `element`. */
#define DEFINE_DECODER(name, From, To, expression)                                 \
    static void name(const char *restrict data, int count, To *restrict decoded) { \
        UNROLL_4 for (ptrdiff_t i = 0; i < count; i++) {                           \
            From element = LOAD(From, data + i * sizeof(From));                    \
            decoded[i] = expression;                                               \
        }                                                                          \
    }

INLINE float float_from_bits(uint32_t bits) { return LOAD(float, &bits); }
INLINE double double_from_bits(uint64_t bits) { return LOAD(double, &bits); }

#ifdef __x86_64__
/* Before AVX-512 there is no vector conversion from 64-bit integers. So each half is set into the
 * fraction of a double. Only the last addition rounds, as a cast would. */
INLINE double widen_halves(uint64_t bits, double bias) {
    double high = double_from_bits(bits >> 32 | 0x4530000000000000);       /* 2^84 + high 2^32 */
    double low = double_from_bits((bits & 0xffffffff) | 0x4330000000000000); /* 2^52 + low */
    return (high - (0x1p84 + 0x1p52 + bias)) + low;
}
INLINE double widen_int64(int64_t x) { return widen_halves((uint64_t)x ^ 1ull << 63, 0x1p63); }
INLINE double widen_uint64(uint64_t x) { return widen_halves(x, 0); }
#else
INLINE double widen_int64(int64_t x) { return (double)x; }
INLINE double widen_uint64(uint64_t x) { return (double)x; }
#endif

INLINE double magnitude_complex64(uint64_t bits) {
    double real = float_from_bits((uint32_t)bits), imag = float_from_bits(bits >> 32);
    return sqrt(real * real + imag * imag);
}

typedef struct {
    double real, imag;
} Complex128;

/* The fallback has the same formula, since hypot rounds differently on each platform. */
INLINE double magnitude_complex128(Complex128 z) {
    double larger = fabs(z.real) > fabs(z.imag) ? fabs(z.real) : fabs(z.imag);
    if (larger <= 0x1p400 && larger >= 0x1p-400) return sqrt(z.real * z.real + z.imag * z.imag);
    double scale = larger > 1 ? 0x1p-600 : 0x1p600;
    double real = z.real * scale, imag = z.imag * scale;
    double magnitude = sqrt(real * real + imag * imag) / scale;
    return magnitude > DBL_MAX && larger <= DBL_MAX ? DBL_MAX : magnitude;
}

DEFINE_DECODER(decode_e4m3fn, uint8_t, float, float8_values[FLOAT8_E4M3FN][element])
DEFINE_DECODER(decode_e4m3fnuz, uint8_t, float, float8_values[FLOAT8_E4M3FNUZ][element])
DEFINE_DECODER(decode_e5m2, uint8_t, float, float8_values[FLOAT8_E5M2][element])
DEFINE_DECODER(decode_e5m2fnuz, uint8_t, float, float8_values[FLOAT8_E5M2FNUZ][element])
DEFINE_DECODER(decode_e8m0fnu, uint8_t, float, float8_values[FLOAT8_E8M0FNU][element])
DEFINE_DECODER(decode_int8, int8_t, float, element)
DEFINE_DECODER(decode_int16, int16_t, float, element)
DEFINE_DECODER(decode_uint8, uint8_t, float, element)
DEFINE_DECODER(decode_uint16, uint16_t, float, element)
DEFINE_DECODER(decode_int32, int32_t, double, element)
DEFINE_DECODER(decode_uint32, uint32_t, double, element)
DEFINE_DECODER(decode_int64, int64_t, double, widen_int64(element))
DEFINE_DECODER(decode_uint64, uint64_t, double, widen_uint64(element))
DEFINE_DECODER(decode_complex64, uint64_t, double, magnitude_complex64(element))
DEFINE_DECODER(decode_complex128, Complex128, double, magnitude_complex128(element))
