// A `TileKernel` for each quantized type, from the CPU's own `pack_rows` and `multiply_columns`.
#pragma once

#ifdef __aarch64__
#include "compute/cpu/arm/products.h"
#elif defined(__wasm__)
#include "compute/cpu/wasm/products.h"
#else
#include "compute/cpu/x86/opposed_pairs.h"
#include "compute/cpu/x86/products.h"
#endif

namespace unity {
namespace {

// A strip that is read only once is a stream. Otherwise the lookahead is the next strip.
constexpr int stream_lookahead_bytes = 4096;

template <class T>
void pack(const char* rows, int64_t num_rows, int64_t row_size, void* tiles) {
    const int64_t num_blocks = row_size / T::format.size;
    for (int64_t b = 0; b < num_blocks; ++b) {
        for (int row = 0; row < tile_rows; row += rows_packed_together) {
            const uint8_t* blocks[rows_packed_together];
            for (int i = 0; i < rows_packed_together; ++i) {
                const int64_t index = smaller(row + i, num_rows - 1) * num_blocks + b;
                blocks[i] = reinterpret_cast<const uint8_t*>(rows) + index * T::format.bytes;
            }
            pack_rows<T>(blocks, row, static_cast<uint8_t*>(tiles) + b * T::block_bytes);
        }
    }
}

template <class T, int columns = max_columns>
inline void multiply_up_to(int64_t count, const Product& p, int64_t column, Lookahead& lookahead) {
    if (count >= columns) {
        for (int row = 0; row < p.num_rows; row += rows_per_pass<columns>) {
            multiply_columns<T, columns>(p, row, column, lookahead);
        }
    } else if constexpr (columns > 1) {
        multiply_up_to<T, columns - 1>(count, p, column, lookahead);
    }
}

template <class T>
void multiply(const Product& p) {
    const int64_t num_passes = (p.num_columns + max_columns - 1) / max_columns;
    const int num_sweeps = num_passes * tile_rows / rows_per_pass<max_columns>;
    const int64_t strip_bytes = p.row_size / T::format.size * T::block_bytes;
    constexpr int bytes_per_tile = T::block_bytes * block_size / T::format.size;
    const auto* weights = static_cast<const uint8_t*>(p.weights);
    Lookahead lookahead{weights + (num_sweeps == 1 ? stream_lookahead_bytes : strip_bytes),
                        (bytes_per_tile + num_sweeps - 1) / num_sweeps};
    in_even_passes(p.num_columns, num_passes, [&](int64_t first, int64_t count) {
        multiply_up_to<T>(count, p, first, lookahead);
    });
}

template <const BlockFormat& f, int bits = f.bits(), class T = Tiling<f, bits>>
constexpr TileKernel tile_kernel{bits,
                                 256 / f.size * T::block_bytes,
                                 {T::num_groups, T::zero},
                                 pack<T>,
                                 multiply<T>,
                                 kernel_for_many<T>};

template <const BlockFormat&... formats>
const TileKernel* find_among(int type) {
    const TileKernel* found = nullptr;
    ((found = formats.type == type ? &tile_kernel<formats> : found), ...);
    return found;
}

const TileKernel* find_tile_kernel(int type, bool rough) {
    if (rough && type == GGML_TYPE_Q8_0) return &tile_kernel<q8_0, 4>;
    if (rough && type == GGML_TYPE_Q6_K) return &tile_kernel<q6_k, 4>;
    if (rough && type == GGML_TYPE_Q5_K) return &tile_kernel<q5_k, 3>;
    if (rough && type == GGML_TYPE_Q4_K) return &tile_kernel<q4_k, 3>;
    if (rough) return nullptr;
    return find_among<q8_0, q5_1, q5_0, q4_1, q4_0, iq4_nl, iq4_xs, q6_k, q5_k, q4_k, q3_k, q2_k,
                      iq3_s, iq3_xxs, iq2_s>(type);
}

}  // namespace
}  // namespace unity
