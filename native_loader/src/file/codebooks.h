// The types that store the magnitudes of four or eight neighbouring weights as one word of a
// codebook. A block of 256 weights has an f16 scale, the words' indices, a sign for each weight,
// and for each group a number n that multiplies the scale by 2n + 1.
#pragma once

#include <ggml.h>

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace unity {

// Where a block keeps a list of small numbers. `1 << log_per_unit` of them share each 32 bits.
struct BitList {
    int offset, bits, log_per_unit, first_shift;

    int byte(int index) const { return offset + 4 * (index >> log_per_unit); }
    int shift(int index) const { return first_shift + (index & ((1 << log_per_unit) - 1)) * bits; }
    int read(const uint8_t* block, int index) const;
    // The bits must have been clear. Any that `value` has beyond `bits` are dropped.
    void write(uint8_t* block, int index, int value) const;
};

struct Codebook {
    static constexpr int block_weights = 256;

    ggml_type type;
    int word_size, group_size;
    BitList low_indices, high_indices, factors;
    // One number for each eight weights. If it has seven bits, the eighth makes their sum even.
    BitList signs;
    std::vector<float> magnitudes = {};              // Ascending, for a scale and a factor of one.
    std::vector<std::array<uint8_t, 8>> words = {};  // Indices of `magnitudes`.

    bool has_parity() const { return signs.bits == 7; }
    void write_word(uint8_t* block, int place, int index) const;
    // Rewrites blocks in the form that `block_formats.h` describes for the kernels.
    void expand(std::string_view blocks, std::vector<char>& expanded) const;
};

// Returns null unless the type is iq3_s, iq3_xxs or iq2_s. Thread-safe.
const Codebook* find_codebook(int type);

}  // namespace unity
