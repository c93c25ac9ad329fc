// Error-compensating rounding: GPTQ, in the form that needs one factorisation and no inverse.
//
// If a row's error is e and its inputs have the second moments H = L D L', the error of its output
// is the sum over j of D[j] (e[j] + sum over k > j of e[k] L[k][j])^2. So columns are rounded from
// last to first, each to the level that best cancels the errors so far.
#pragma once

#include <ggml.h>

#include <cstdint>

namespace unity {

// Replaces the strict upper triangle of the symmetric `moments` with L'. Throws unless it is
// positive definite. The result depends on neither the CPU nor a number of threads.
void factor_moments(float* moments, int64_t size);

// Chooses the levels of `encoded` again, and keeps its scales. It must already hold an encoding of
// `values`. Row and column j of `factor` belong to column `order[j]` of the weights.
// In q2_K and q3_K, if the order takes one group after another, it chooses their scales again too.
void round_with_feedback(ggml_type type, const float* values, int64_t num_rows, int64_t row_size,
                         const float* factor, const int32_t* order, void* encoded);

}  // namespace unity
