/* The runtime's routines for encoding weights. Running a model needs none of them. */
#ifndef UNITY_QUANTIZE_H
#define UNITY_QUANTIZE_H

#include "unity.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct unity_encode_stats {
    double largest;       /* The largest magnitude. If it is not finite, encoding stopped there. */
    double error_squares; /* Not finite if a value or a block's scale overflowed f16. */
    double value_squares;
} unity_encode_stats;

/* Returns the size of an encoded row, or 0 if the ggml type is unsupported or its blocks do not
 * divide the row. */
UNITY_API size_t unity_row_bytes(int32_t ggml_type, int64_t row_size);

/* Encodes rows to the bytes that ggml_quantize_chunk() gives, except that iq3_s, iq3_xxs and iq2_s
 * get a fuller search. The K types get those of a ggml that is built with no fused multiply-add, on
 * every CPU. Fails for a type that the runtime only reads. Thread-safe. */
UNITY_API unity_status unity_encode_rows(int32_t ggml_type, const float* values, int64_t num_rows,
                                         int64_t row_size, void* encoded,
                                         unity_encode_stats* stats);

/* Decodes rows to the values that the runtime takes them to have. Thread-safe. */
UNITY_API unity_status unity_decode_rows(int32_t ggml_type, const void* encoded, int64_t num_rows,
                                         int64_t row_size, float* values);

/* Where a block of a quantized type has its f16 scale and minimum. Each of its weights is the sum
 * of a multiple of the one and a multiple of the other. */
typedef struct unity_block_format {
    int32_t scale_offset;   /* In bytes from the start of a block. */
    int32_t minimum_offset; /* The same, or -1 if there is no minimum. */
} unity_block_format;

/* Fills in `format`. Returns false if the type does not store a level for each weight. */
UNITY_API bool unity_find_block_format(int32_t ggml_type, unity_block_format* format);

/* Factors the second moments of a matrix's inputs in place, for unity_encode_calibrated(). They
 * must be positive definite. */
UNITY_API unity_status unity_factor_moments(float* moments, int64_t size);

/* Encodes rows in a quantized type, choosing scales by each column's `importance`. Unless `factor`
 * is NULL, each weight is then rounded so as to cancel the errors of those before it (GPTQ). Row j
 * of the factored moments is that of column `order[j]`, and the last is rounded first. In q2_K
 * and q3_K, an order that keeps each 16 neighbouring columns together also lets each such group's
 * scale be chosen again, to suit the errors so far. iq3_s, iq3_xxs and iq2_s need an order that
 * keeps together each 8, each 16 and each 32 neighbours. */
UNITY_API unity_status unity_encode_calibrated(int32_t ggml_type, const float* values,
                                               int64_t num_rows, int64_t row_size,
                                               const float* importance, const float* factor,
                                               const int32_t* order, void* encoded);

#ifdef __cplusplus
}
#endif

#endif
