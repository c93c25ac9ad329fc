// Encodes the types of `file/codebooks.h`. ggml's own quantizer takes seconds to prepare, searches
// only part of a codebook, and cannot make up for its errors.
#pragma once

#include <cstdint>

#include "file/codebooks.h"

namespace unity {

// What is known of a matrix's inputs. `feedback.h` explains `factor` and `order`.
struct InputMoments {
    const float* importance = nullptr;  // Null if all columns matter alike.
    const float* factor = nullptr;      // Null to round each word on its own.
    const int32_t* order = nullptr;
};

// Throws unless the order, if there is a factor, keeps together the columns of each group, and each
// eight neighbours within it. The values must be finite.
void round_to_codebook(const Codebook& book, const float* values, int64_t num_rows,
                       int64_t row_size, const InputMoments& moments, void* encoded);

}  // namespace unity
