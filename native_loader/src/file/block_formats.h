// Where the bits of each of ggml's quantized types are. Every type stores a weight as a small
// unsigned level, whose value is `(level - zero) * scale + minimum` for the group that it is in.
//
// The kernels include this, so it has internal linkage and uses nothing of the standard library.
#pragma once

#include <ggml.h>

#include <cstdint>

// A lambda takes no `[[gnu::always_inline]]`, and MSVC knows no `__attribute__`.
#if defined(__GNUC__) || defined(__clang__)
#define UNITY_INLINE_LAMBDA __attribute__((always_inline))
#else
#define UNITY_INLINE_LAMBDA
#endif

namespace unity {
namespace {

// A plane holds some of the bits of every level. The levels that share a byte are `span` apart.
struct Plane {
    int offset, bits, span;

    constexpr int byte(int index) const {
        return offset + index / (span * 8 / bits) * span + index % span;
    }
    constexpr int shift(int index) const { return index / span % (8 / bits) * bits; }
    constexpr int mask() const { return (1 << bits) - 1; }
};

struct LevelTable {
    uint8_t entries[16];
};

struct BlockFormat {
    ggml_type type;
    int size, bytes;
    int group;  // How many weights share a scale.
    Plane low, high;
    int zero;
    int scale_offset, minimum_offset;  // Both are f16. The second is -1 if there is no minimum.
    LevelTable table = {};  // If there is one, a level's entry takes its place in the value.
    float unit = 1;         // A power of two that multiplies every scale.

    constexpr int bits() const { return low.bits + high.bits; }
    constexpr bool has_minimum() const { return minimum_offset >= 0; }
    // Whether each group multiplies the block's scale and minimum by integers of its own.
    constexpr bool has_factors() const { return size > 32; }
    constexpr bool has_table() const { return table.entries[0] != 0; }
};

constexpr LevelTable nonlinear{
    {1, 24, 45, 63, 79, 93, 106, 118, 129, 141, 153, 166, 181, 197, 217, 241}};

constexpr BlockFormat q8_0{GGML_TYPE_Q8_0, 32, 34, 32, {2, 8, 32}, {}, 128, 0, -1};
constexpr BlockFormat q5_1{GGML_TYPE_Q5_1, 32, 24, 32, {8, 4, 16}, {4, 1, 1}, 0, 0, 2};
constexpr BlockFormat q5_0{GGML_TYPE_Q5_0, 32, 22, 32, {6, 4, 16}, {2, 1, 1}, 16, 0, -1};
constexpr BlockFormat q4_1{GGML_TYPE_Q4_1, 32, 20, 32, {4, 4, 16}, {}, 0, 0, 2};
constexpr BlockFormat q4_0{GGML_TYPE_Q4_0, 32, 18, 32, {2, 4, 16}, {}, 8, 0, -1};
constexpr BlockFormat iq4_nl{GGML_TYPE_IQ4_NL, 32, 18, 32, {2, 4, 16}, {}, 128, 0, -1, nonlinear};
constexpr BlockFormat iq4_xs{GGML_TYPE_IQ4_XS, 256, 136, 32, {8, 4, 16}, {}, 128, 0, -1, nonlinear};
constexpr BlockFormat q6_k{GGML_TYPE_Q6_K, 256, 210, 16, {0, 4, 64}, {128, 2, 32}, 32, 208, -1};
constexpr BlockFormat q5_k{GGML_TYPE_Q5_K, 256, 176, 32, {48, 4, 32}, {16, 1, 32}, 0, 0, 2};
constexpr BlockFormat q4_k{GGML_TYPE_Q4_K, 256, 144, 32, {16, 4, 32}, {}, 0, 0, 2};
constexpr BlockFormat q3_k{GGML_TYPE_Q3_K, 256, 110, 16, {32, 2, 32}, {0, 1, 32}, 4, 108, -1};
constexpr BlockFormat q2_k{GGML_TYPE_Q2_K, 256, 84, 16, {16, 2, 32}, {}, 0, 80, 82};

constexpr const BlockFormat* block_formats[] = {&q8_0,   &q5_1, &q5_0, &q4_1, &q4_0, &iq4_nl,
                                                &iq4_xs, &q6_k, &q5_k, &q4_k, &q3_k, &q2_k};

// The types of `codebooks.h` are expanded for the kernels into blocks of this form: the scale, a
// byte for each group's factor, and a byte for each level. A level is twice the index of its
// magnitude, plus one if it is negative.
constexpr int expanded_factors = 2, expanded_levels = 18;

template <class... Magnitudes>
constexpr BlockFormat expanded(ggml_type type, int group, float unit, Magnitudes... magnitudes) {
    LevelTable table{};
    int level = 0;
    ((table.entries[level++] = 128 + magnitudes, table.entries[level++] = 128 - magnitudes), ...);
    const Plane levels{expanded_levels, level > 8 ? 4 : 3, 256};
    return {type, 256, expanded_levels + 256, group, levels, {}, 128, 0, -1, table, unit};
}

constexpr BlockFormat iq3_s = expanded(GGML_TYPE_IQ3_S, 32, 1, 1, 3, 5, 7, 9, 11, 13, 15);
constexpr BlockFormat iq3_xxs =
    expanded(GGML_TYPE_IQ3_XXS, 32, 0.25f, 4, 12, 20, 28, 36, 44, 52, 62);
constexpr BlockFormat iq2_s = expanded(GGML_TYPE_IQ2_S, 16, 0.125f, 8, 25, 43);

// Returns the format in which a file holds a ggml type, or null if it is not in `block_formats`.
constexpr const BlockFormat* find_block_format(int type) {
    for (const BlockFormat* format : block_formats) {
        if (format->type == type) return format;
    }
    return nullptr;
}

// Unpacks the 32 levels that start at `first`, which is a multiple of 32.
[[gnu::always_inline]] inline void read_levels(const BlockFormat& f,
                                               const uint8_t* __restrict block, int first,
                                               uint8_t* __restrict levels) {
    const auto add = [&](const Plane& plane, int place) UNITY_INLINE_LAMBDA {
        const int run = plane.span < 32 ? plane.span : 32;
        for (int start = 0; start < 32; start += run) {
            const uint8_t* bytes = block + plane.byte(first + start);
            const int shift = plane.shift(first + start) & 7;
            for (int i = 0; i < run; ++i) {
                levels[start + i] ^= (bytes[i] >> shift & plane.mask()) << place;
            }
        }
    };
    for (int i = 0; i < 32; ++i) levels[i] = f.bits() == 8 ? 128 : 0;  // q8_0's bytes are signed.
    add(f.low, 0);
    if (f.high.bits) add(f.high, f.low.bits);
}

inline void write_level(const BlockFormat& f, uint8_t* block, int index, int level) {
    const auto write = [&](const Plane& plane, int bits) {
        uint8_t& byte = block[plane.byte(index)];
        const int shift = plane.shift(index);
        byte = (byte & ~(plane.mask() << shift)) | (bits & plane.mask()) << shift;
    };
    write(f.low, f.bits() == 8 ? level ^ 128 : level);
    if (f.high.bits) write(f.high, level >> f.low.bits);
}

struct Factors {
    int scale, minimum;
};

[[gnu::always_inline]] inline Factors group_factors(const BlockFormat& f, const uint8_t* block,
                                                    int group) {
    switch (f.type) {
        case GGML_TYPE_Q2_K:
            return {block[group] & 15, -(block[group] >> 4)};
        case GGML_TYPE_Q3_K: {
            const int low = block[96 + group % 8] >> group / 8 * 4 & 15;
            const int high = block[104 + group % 4] >> group / 4 * 2 & 3;
            return {(low | high << 4) - 32, 0};
        }
        case GGML_TYPE_Q4_K:
        case GGML_TYPE_Q5_K: {
            // Six bits each. The last four groups keep their top two in the first four's bytes.
            const uint8_t* b = block + 4 + group % 4;
            if (group < 4) return {b[0] & 63, -(b[4] & 63)};
            return {(b[8] & 15) | b[0] >> 6 << 4, -(b[8] >> 4 | b[4] >> 6 << 4)};
        }
        case GGML_TYPE_Q6_K:
            return {static_cast<int8_t>(block[192 + group]), 0};
        case GGML_TYPE_IQ4_XS: {
            const int low = block[4 + group / 2] >> group % 2 * 4 & 15;
            const int high = block[2 + group / 4] >> group % 4 * 2 & 3;
            return {(low | high << 4) - 32, 0};
        }
        case GGML_TYPE_IQ3_S:
        case GGML_TYPE_IQ3_XXS:
        case GGML_TYPE_IQ2_S:
            return {block[expanded_factors + group], 0};
        default:
            return {1, 1};
    }
}

}  // namespace
}  // namespace unity
