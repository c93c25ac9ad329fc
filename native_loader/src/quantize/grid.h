// Reads and writes the scales of a block's groups.
#pragma once

#include <cstring>

#include "file/block_formats.h"

namespace unity {
namespace {

// The values that the weights of one group can have.
struct Grid {
    float scale, minimum;
};

inline float half_at(const uint8_t* bytes) {
    ggml_fp16_t half;
    std::memcpy(&half, bytes, sizeof(half));
    return ggml_fp16_to_fp32(half);
}

inline Grid read_grid(const BlockFormat& f, const uint8_t* block, int group) {
    const Factors factors = group_factors(f, block, group);
    return {half_at(block + f.scale_offset) * factors.scale,
            f.has_minimum() ? half_at(block + f.minimum_offset) * factors.minimum : 0};
}

// The reverse of `group_factors`, for the K types.
inline void write_factors(const BlockFormat& f, uint8_t* block, int group, Factors factors) {
    const int scale = factors.scale, depth = -factors.minimum;
    if (f.type == GGML_TYPE_Q2_K) {
        block[group] = static_cast<uint8_t>(scale) | static_cast<uint8_t>(depth) << 4;
    } else if (f.type == GGML_TYPE_Q3_K) {
        BlockFormat scales = f;  // Its six bits lie in two planes, as levels do.
        scales.low = {96, 4, 8};
        scales.high = {104, 2, 4};
        write_level(scales, block, group, scale + 32);
    } else if (f.type == GGML_TYPE_Q6_K) {
        block[192 + group] = scale;
    } else if (uint8_t* b = block + 4 + group % 4; group < 4) {
        b[0] = (b[0] & ~63) | scale;
        b[4] = (b[4] & ~63) | depth;
    } else {
        b[0] = (b[0] & 63) | scale >> 4 << 6;
        b[4] = (b[4] & 63) | depth >> 4 << 6;
        b[8] = (scale & 15) | (depth & 15) << 4;
    }
}

}  // namespace
}  // namespace unity
