#include <algorithm>
#include <cmath>
#include <cstring>

#include "api/handles.h"
#include "compute/cpu/kernels.h"
#include "file/block_formats.h"
#include "quantize/codebook_rounding.h"
#include "quantize/feedback.h"
#include "quantize/k_rounding.h"
#include "unity_quantize.h"

using namespace unity;

namespace {

// Returns the largest magnitude, or NaN if there is one. It compares bit patterns, under which NaN
// is the largest of all.
UNITY_VECTORIZED float largest_magnitude(const float* values, int64_t size) {
    int32_t largest = 0;
    for (int64_t i = 0; i < size; ++i) {
        int32_t bits;
        std::memcpy(&bits, values + i, sizeof(bits));
        largest = std::max(largest, bits & 0x7fffffff);
    }
    float magnitude;
    std::memcpy(&magnitude, &largest, sizeof(magnitude));
    return magnitude;
}

UNITY_VECTORIZED void add_squares(const float* values, const float* decoded, int64_t size,
                                  unity_encode_stats& stats) {
    // Separate sums let the compiler use vector instructions.
    constexpr int64_t lanes = 16;
    float errors[lanes] = {}, squares[lanes] = {};
    const auto add = [&](int64_t lane, int64_t i) {
        errors[lane] += (values[i] - decoded[i]) * (values[i] - decoded[i]);
        squares[lane] += values[i] * values[i];
    };
    const int64_t whole = size - size % lanes;
    for (int64_t i = 0; i < whole; i += lanes) {
        for (int64_t lane = 0; lane < lanes; ++lane) add(lane, i + lane);
    }
    for (int64_t i = whole; i < size; ++i) add(0, i);
    for (int64_t lane = 0; lane < lanes; ++lane) {
        stats.error_squares += errors[lane];
        stats.value_squares += squares[lane];
    }
}

// ggml's own decoder is built for the oldest CPU, and takes longer than the encoding does.
UNITY_VECTORIZED void decode_q8(const Q8Block* __restrict blocks, int64_t num_blocks,
                                float* __restrict decoded) {
    for (int64_t b = 0; b < num_blocks; ++b, decoded += block_size) {
        const float scale = ggml_fp16_to_fp32(blocks[b].scale);
        for (int i = 0; i < block_size; ++i) decoded[i] = scale * blocks[b].values[i];
    }
}

// Encodes a row into `encoded`, and writes the values that it then holds into `decoded`.
void encode_row(const Kernels* kernels, ggml_type type, const float* row, int64_t size,
                void* encoded, float* decoded) {
    if (type == GGML_TYPE_F16 && kernels) {
        return kernels->encode_f16(row, size, static_cast<uint16_t*>(encoded), decoded);
    }
    if (type == GGML_TYPE_Q8_0 && kernels) {
        auto* blocks = static_cast<Q8Block*>(encoded);
        kernels->encode_q8(row, size / block_size, blocks);
        return decode_q8(blocks, size / block_size, decoded);
    }
    ggml_quantize_chunk(type, row, encoded, 0, 1, size, nullptr);
    ggml_get_type_traits(type)->to_float(encoded, decoded, size);
}

size_t checked_row_bytes(int32_t type_id, int64_t row_size) {
    const size_t row_bytes = unity_row_bytes(type_id, row_size);
    if (!row_bytes) bad_input("cannot encode rows of ", row_size, " as the ggml type ", type_id);
    return row_bytes;
}

// The other types are only read. ggml would abort on some of them, for want of an importance.
void check_writable(ggml_type type) {
    if (ggml_is_quantized(type) && !find_block_format(type) && !find_codebook(type)) {
        bad_input(ggml_type_name(type), " can be read, but not written");
    }
}

}  // namespace

size_t unity_row_bytes(int32_t type_id, int64_t row_size) {
    if (!is_weight_type(type_id) || row_size < 1) return 0;
    const auto type = static_cast<ggml_type>(type_id);
    return row_size % ggml_blck_size(type) ? 0 : ggml_row_size(type, row_size);
}

unity_status unity_encode_rows(int32_t type_id, const float* values, int64_t num_rows,
                               int64_t row_size, void* encoded, unity_encode_stats* stats) {
    return guarded([&] {
        const size_t row_bytes = checked_row_bytes(type_id, row_size);
        required(values, "values");
        required(encoded, "encoded");
        *required(stats, "stats") = {};
        const auto type = static_cast<ggml_type>(type_id);
        check_writable(type);
        const Kernels* kernels = choose_kernels();
        const Codebook* codebook = find_codebook(type);
        const bool takes_many_rows = codebook || is_k_type(type);
        if (takes_many_rows) {
            stats->largest = largest_magnitude(values, num_rows * row_size);
            if (!std::isfinite(stats->largest)) return;
            if (codebook) {
                round_to_codebook(*codebook, values, num_rows, row_size, {}, encoded);
            } else {
                round_to_k_type(type, values, num_rows * row_size, encoded);
            }
        }
        std::vector<float> decoded(row_size);
        for (int64_t i = 0; i < num_rows; ++i) {
            const float* row = values + i * row_size;
            void* target = static_cast<char*>(encoded) + i * row_bytes;
            const double largest = largest_magnitude(row, row_size);
            stats->largest = std::max(largest, stats->largest);
            if (!std::isfinite(largest)) return;
            if (type == GGML_TYPE_F32) {
                std::memcpy(target, row, row_bytes);
                continue;
            }
            if (takes_many_rows) {
                ggml_get_type_traits(type)->to_float(target, decoded.data(), row_size);
            } else {
                encode_row(kernels, type, row, row_size, target, decoded.data());
            }
            add_squares(row, decoded.data(), row_size, *stats);
        }
    });
}

unity_status unity_decode_rows(int32_t type_id, const void* encoded, int64_t num_rows,
                               int64_t row_size, float* values) {
    return guarded([&] {
        const size_t row_bytes = checked_row_bytes(type_id, row_size);
        required(encoded, "encoded");
        required(values, "values");
        for (int64_t i = 0; i < num_rows; ++i) {
            decode_row(static_cast<ggml_type>(type_id),
                       {static_cast<const char*>(encoded) + i * row_bytes, row_bytes}, row_size,
                       values + i * row_size);
        }
    });
}

bool unity_find_block_format(int32_t type_id, unity_block_format* format) {
    const BlockFormat* f = find_block_format(type_id);
    if (!f || !format) return false;
    *format = {f->scale_offset, f->minimum_offset};
    return true;
}

unity_status unity_factor_moments(float* moments, int64_t size) {
    return guarded([&] {
        check_range<int64_t>("size", size, 1, 1 << 20);
        factor_moments(required(moments, "moments"), size);
    });
}

unity_status unity_encode_calibrated(int32_t type_id, const float* values, int64_t num_rows,
                                     int64_t row_size, const float* importance, const float* factor,
                                     const int32_t* order, void* encoded) {
    return guarded([&] {
        checked_row_bytes(type_id, row_size);
        const auto type = static_cast<ggml_type>(type_id);
        if (!ggml_is_quantized(type)) bad_input(ggml_type_name(type), " is not a quantized type");
        check_writable(type);
        if (!std::isfinite(largest_magnitude(required(values, "values"), num_rows * row_size))) {
            bad_input("the values contain NaN or infinity");
        }
        if (factor) {
            required(order, "order");
            for (int64_t j = 0; j < row_size; ++j) {
                check_range<int64_t>("a column", order[j], 0, row_size - 1);
            }
        }
        required(encoded, "encoded");
        required(importance, "importance");
        if (const Codebook* codebook = find_codebook(type)) {
            return round_to_codebook(*codebook, values, num_rows, row_size,
                                     {importance, factor, order}, encoded);
        }
        ggml_quantize_chunk(type, values, encoded, 0, num_rows, row_size, importance);
        if (factor) round_with_feedback(type, values, num_rows, row_size, factor, order, encoded);
    });
}
