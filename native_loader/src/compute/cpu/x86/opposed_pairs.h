// q8_0 times many columns without VNNI, in three instructions where `products.h` takes four.
//
// Two products of an unsigned weight and a signed input are added in 16 bits, which cannot overflow
// if the inputs' signs differ. So where they are alike, rounding negates the second input x, and it
// meets 255 - w in place of w. That is short by 255 x, which goes into the block's correction.
//
// A quad of inputs has two pairs, and so four cases. Each tile is written out once for every case,
// and all the columns then load the one that they need.
#pragma once

#include "compute/cpu/x86/products.h"

namespace unity {
namespace {

constexpr int strip_vectors = tile_rows / lanes;
// Their totals and inputs stay in the level 1 cache.
constexpr int64_t max_opposed_columns = 64;

using Q8Tiling = Tiling<q8_0, 8>;
using QuadCases = Ints[4][strip_vectors];

inline void write_cases(const uint8_t* tile, QuadCases (&quads)[8]) {
    constexpr uint32_t complemented[] = {0, 0x0000ff00, 0xff000000, 0xff00ff00};
#pragma GCC unroll 32
    for (int i = 0; i < 8 * strip_vectors; ++i) {
        const Ints weights = load<Ints>(tile + i * sizeof(Ints));
#pragma GCC unroll 4
        for (int c = 0; c < 4; ++c) {
            quads[i / strip_vectors][c][i % strip_vectors] = weights ^ splat_quad(complemented[c]);
        }
    }
}

inline void add_opposed_block(const QuadCases (&quads)[8], const Floats (&scales)[strip_vectors],
                              const InputBlock& input, Floats (&totals)[strip_vectors]) {
    Ints sums[strip_vectors];
    for (Ints& sum : sums) sum = splat_quad(input.groups[0].correction);
    // It has a bit for each byte of a negated pair, so a quad's middle two bits give its case.
    const uint32_t negated = input.groups[1].negated;
#pragma GCC unroll 8
    for (int q = 0; q < 8; ++q) {
        const Ints* weights = quads[q][negated >> (4 * q + 1) & 3];
        const Ints x = splat_quad(load<int32_t>(input.values + 4 * q));
#pragma GCC unroll 4
        for (int v = 0; v < strip_vectors; ++v) sums[v] = add_products(sums[v], weights[v], x);
    }
#pragma GCC unroll 4
    for (int v = 0; v < strip_vectors; ++v) {
        totals[v] = multiply_add(to_floats(sums[v]), scales[v] * input.scale, totals[v]);
    }
}

void multiply_opposed_columns(const Product& p, int64_t first, int64_t count) {
    const int64_t stride = p.row_size / block_size;
    const auto* header = static_cast<const uint8_t*>(p.weights);
    const InputBlock* inputs = static_cast<const InputBlock*>(p.inputs) + first * stride;
    QuadCases quads[8];
    Floats totals[max_opposed_columns][strip_vectors];
    std::memset(totals, 0, count * sizeof(totals[0]));
    for (int64_t block = 0; block < stride; ++block, header += Q8Tiling::block_bytes) {
        write_cases(header + Q8Tiling::header_bytes, quads);
        Floats scales[strip_vectors];
        for (int v = 0; v < strip_vectors; ++v) scales[v] = load_halves(header + 2 * v * lanes);
        for (int line = 0; line < Q8Tiling::block_bytes; line += sizeof(CacheLine)) {
            __builtin_prefetch(header + 2 * Q8Tiling::block_bytes + line);
        }
        for (int64_t c = 0; c < count; ++c) {
            const InputBlock* input = inputs + c * stride + block;
            __builtin_prefetch(input + 2);
            add_opposed_block(quads, scales, *input, totals[c]);
        }
    }
    for (int64_t c = 0; c < count; ++c) {
        for (int row = 0; row < p.num_rows; row += 2 * lanes) {
            write_totals<Q8Tiling, 1>(p, row, first + c, totals[c] + row / lanes);
        }
    }
}

void multiply_opposed(const Product& p) {
    const int64_t num_passes = (p.num_columns + max_opposed_columns - 1) / max_opposed_columns;
    in_even_passes(p.num_columns, num_passes, [&](int64_t first, int64_t count) {
        multiply_opposed_columns(p, first, count);
    });
}

constexpr TileKernel opposed_kernel{8,
                                    256 / block_size * Q8Tiling::block_bytes,
                                    {1, Q8Tiling::zero, true},
                                    nullptr,
                                    multiply_opposed};

template <>
constexpr const TileKernel* kernel_for_many<Q8Tiling> = has_vnni ? nullptr : &opposed_kernel;

}  // namespace
}  // namespace unity
