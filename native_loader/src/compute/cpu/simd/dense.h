// Rows of f32, f16 or bf16 weights, as the file has them, times f32 inputs.
#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/simd/vector.h"

namespace unity {
namespace {

constexpr int dense_rows = 4;
constexpr int dense_columns = num_registers == 32 ? 6 : 3;

enum class Bf16 : uint16_t {};

// `Weight` is float, uint16_t for f16, or `Bf16`.
template <class Weight>
inline Floats load_weights(const char* p) {
    return sizeof(Weight) == 2 ? load_halves(p) : load<Floats>(p);
}

template <>
inline Floats load_weights<Bf16>(const char* p) {
    return load_bf16(p);
}

template <class Weight, int columns>
void multiply_dense_block(const Product& p, int64_t row, int64_t column) {
    const int64_t size = p.row_size, whole = size / lanes * lanes;
    const int64_t row_bytes = size * sizeof(Weight);
    const float* x = static_cast<const float*>(p.inputs) + column * size;
    const char* rows[dense_rows];
    for (int r = 0; r < dense_rows; ++r) {
        rows[r] =
            static_cast<const char*>(p.weights) + smaller(row + r, p.num_rows - 1) * row_bytes;
    }
    Floats sums[dense_rows * columns] = {};
    const auto add = [&](int64_t k, int64_t count, auto weights_of) __attribute__((always_inline)) {
        Floats inputs[columns];
#pragma GCC unroll 6
        for (int c = 0; c < columns; ++c) inputs[c] = load_up_to(x + c * size + k, count);
#pragma GCC unroll 4
        for (int r = 0; r < dense_rows; ++r) {
            const Floats weights = weights_of(rows[r] + k * sizeof(Weight));
#pragma GCC unroll 6
            for (int c = 0; c < columns; ++c) {
                sums[r * columns + c] = multiply_add(weights, inputs[c], sums[r * columns + c]);
            }
        }
    };
    for (int64_t k = 0; k < whole; k += lanes) {
        add(k, lanes, [&](const char* weights) {
            if (column == 0) __builtin_prefetch(weights + dense_rows * row_bytes, 0, 2);
            return load_weights<Weight>(weights);
        });
    }
    if (whole < size) {
        char rest[dense_rows][sizeof(Floats)] = {}, (*next)[sizeof(Floats)] = rest;
        for (int r = 0; r < dense_rows; ++r) {
            for (size_t i = whole * sizeof(Weight), j = 0; i < size_t(row_bytes);)
                rest[r][j++] = rows[r][i++];
        }
        add(whole, size - whole, [&](const char*) { return load_weights<Weight>(*next++); });
    }
#pragma GCC unroll 24
    for (int i = 0; i < dense_rows * columns; ++i) {
        if (const int64_t r = row + i / columns; r < p.num_rows) {
            p.output[(column + i % columns) * p.output_stride + r] =
                sum_of(sums[i]) + (p.bias ? p.bias[r] : 0);
        }
    }
}

template <class Weight, int columns = dense_columns>
inline void multiply_dense_up_to(const Product& p, int64_t row, int64_t column) {
    if (p.num_columns - column >= columns)
        return multiply_dense_block<Weight, columns>(p, row, column);
    if constexpr (columns > 1) multiply_dense_up_to<Weight, columns - 1>(p, row, column);
}

template <class Weight>
void multiply_dense(const Product& p) {
    for (int64_t column = 0; column < p.num_columns; column += dense_columns) {
        for (int64_t row = 0; row < p.num_rows; row += dense_rows) {
            multiply_dense_up_to<Weight>(p, row, column);
        }
    }
}

}  // namespace
}  // namespace unity
