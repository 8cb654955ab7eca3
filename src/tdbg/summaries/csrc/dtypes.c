#include "dtypes.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    int itemsize;
} DTYPES[] = {
    [FLOAT8_E4M3FN] = {"float8_e4m3fn", 1},
    [FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 1},
    [FLOAT8_E5M2] = {"float8_e5m2", 1},
    [FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 1},
    [FLOAT8_E8M0FNU] = {"float8_e8m0fnu", 1},
    [FLOAT16] = {"float16", 2},
    [BFLOAT16] = {"bfloat16", 2},
    [FLOAT32] = {"float32", 4},
    [FLOAT64] = {"float64", 8},
    [COMPLEX64] = {"complex64", 8},
    [COMPLEX128] = {"complex128", 16},
    [INT8] = {"int8", 1},
    [INT16] = {"int16", 2},
    [INT32] = {"int32", 4},
    [INT64] = {"int64", 8},
    [UINT8] = {"uint8", 1},
    [UINT16] = {"uint16", 2},
    [UINT32] = {"uint32", 4},
    [UINT64] = {"uint64", 8},
    [BOOL] = {"bool", 1},
};

bool find_dtype(const char *name, Dtype *dtype, int *itemsize) {
    for (size_t i = 0; i < sizeof DTYPES / sizeof *DTYPES; i++) {
        if (strcmp(name, DTYPES[i].name) == 0) {
            *dtype = (Dtype)i;
            *itemsize = DTYPES[i].itemsize;
            return true;
        }
    }
    return false;
}

float float8_values[FLOAT8_KINDS][256];

static float finite_float8(int bits, int fraction_bits, int bias) {
    int exponent = (bits & 0x7f) >> fraction_bits;
    int fraction = bits & ((1 << fraction_bits) - 1);
    int significand = exponent ? fraction + (1 << fraction_bits) : 2 * fraction;
    float magnitude = ldexpf((float)significand, exponent - bias - fraction_bits);
    return bits & 0x80 ? -magnitude : magnitude;
}

void fill_float8_values(void) {
    for (int bits = 0; bits < 256; bits++) {
        int unsigned_bits = bits & 0x7f;
        float infinity = bits & 0x80 ? -INFINITY : INFINITY;
        float8_values[FLOAT8_E4M3FN][bits] =
            unsigned_bits == 0x7f ? NAN : finite_float8(bits, 3, 7);
        float8_values[FLOAT8_E4M3FNUZ][bits] = bits == 0x80 ? NAN : finite_float8(bits, 3, 8);
        float8_values[FLOAT8_E5M2][bits] = unsigned_bits > 0x7c    ? NAN
                                           : unsigned_bits == 0x7c ? infinity
                                                                   : finite_float8(bits, 2, 15);
        float8_values[FLOAT8_E5M2FNUZ][bits] = bits == 0x80 ? NAN : finite_float8(bits, 2, 16);
        float8_values[FLOAT8_E8M0FNU][bits] = bits == 0xff ? NAN : ldexpf(1, bits - 127);
    }
}
