/* The element types that the kernel reads. */
#pragma once

#include <stdbool.h>

typedef enum {
    FLOAT8_E4M3FN, FLOAT8_E4M3FNUZ, FLOAT8_E5M2, FLOAT8_E5M2FNUZ, FLOAT8_E8M0FNU,
    FLOAT16, BFLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128,
    INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, BOOL,
} Dtype;

enum { FLOAT8_KINDS = FLOAT8_E8M0FNU + 1 };

bool find_dtype(const char *name, Dtype *dtype, int *itemsize);

/* The value of each bit pattern, indexed by Dtype. */
extern float float8_values[FLOAT8_KINDS][256];
void fill_float8_values(void);
