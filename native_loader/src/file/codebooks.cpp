#include "file/codebooks.h"

#include <algorithm>
#include <bitset>
#include <cstring>

#include "file/block_formats.h"

namespace unity {
namespace {

// ggml does not export its codebooks, so each word is read back through its decoder.
Codebook with_words(Codebook book, const BlockFormat& expanded) {
    for (int level = 0; level < 16 && expanded.table.entries[level]; level += 2) {
        book.magnitudes.push_back((expanded.table.entries[level] - expanded.zero) * expanded.unit);
    }
    book.words.resize(1 << (book.low_indices.bits + book.high_indices.bits));
    for (size_t index = 0; index < book.words.size(); ++index) {
        ggml_fp16_t block[Codebook::block_weights / 2] = {ggml_fp32_to_fp16(1)};
        book.write_word(reinterpret_cast<uint8_t*>(block), 0, index);
        float values[Codebook::block_weights];
        ggml_get_type_traits(book.type)->to_float(block, values, Codebook::block_weights);
        for (int i = 0; i < book.word_size; ++i) {
            const auto& known = book.magnitudes;
            book.words[index][i] = std::find(known.begin(), known.end(), values[i]) - known.begin();
        }
    }
    return book;
}

// Returns a byte for each weight of the block's word at `place`.
uint64_t word_at(const Codebook& book, const uint8_t* block, int place) {
    const int high = book.high_indices.read(block, place) << book.low_indices.bits;
    uint64_t word;
    std::memcpy(&word, book.words[book.low_indices.read(block, place) | high].data(), sizeof(word));
    return word;
}

// Returns a number whose byte i is bit i of `bits`.
uint64_t byte_for_each_bit(uint64_t bits) {
    constexpr uint64_t ones = 0x0101010101010101, diagonal = 0x8040201008040201;
    return ((bits * ones & diagonal) + 127 * ones) >> 7 & ones;
}

}  // namespace

int BitList::read(const uint8_t* block, int index) const {
    uint32_t unit;
    std::memcpy(&unit, block + byte(index), sizeof(unit));
    return unit >> shift(index) & ((1 << bits) - 1);
}

void BitList::write(uint8_t* block, int index, int value) const {
    uint32_t unit;
    uint8_t* place = block + byte(index);
    std::memcpy(&unit, place, sizeof(unit));
    unit |= (value & ((1u << bits) - 1)) << shift(index);
    std::memcpy(place, &unit, sizeof(unit));
}

void Codebook::write_word(uint8_t* block, int place, int index) const {
    low_indices.write(block, place, index);
    high_indices.write(block, place, index >> low_indices.bits);
}

void Codebook::expand(std::string_view blocks, std::vector<char>& expanded) const {
    constexpr size_t expanded_bytes = expanded_levels + block_weights;
    const size_t block_bytes = ggml_type_size(type), num_blocks = blocks.size() / block_bytes;
    expanded.resize(num_blocks * expanded_bytes);
    for (size_t b = 0; b < num_blocks; ++b) {
        const auto* block = reinterpret_cast<const uint8_t*>(&blocks[b * block_bytes]);
        char* target = &expanded[b * expanded_bytes];
        std::memcpy(target, block, sizeof(ggml_fp16_t));
        for (int group = 0; group < block_weights / group_size; ++group) {
            target[expanded_factors + group] = 2 * factors.read(block, group) + 1;
        }
        for (int run = 0; run < block_weights / 8; ++run) {
            uint64_t digits = word_at(*this, block, word_size == 8 ? run : 2 * run);
            if (word_size == 4) digits |= word_at(*this, block, 2 * run + 1) << 32;
            int negative = signs.read(block, run);
            if (has_parity()) negative |= std::bitset<7>(negative).count() % 2 << 7;
            const uint64_t levels = 2 * digits + byte_for_each_bit(negative);
            std::memcpy(target + expanded_levels + 8 * run, &levels, sizeof(levels));
        }
    }
}

const Codebook* find_codebook(int type) {
    constexpr BitList bytes{2, 8, 2, 0}, none{2, 0, 6, 0};
    if (type == GGML_TYPE_IQ3_S) {
        static const Codebook book = with_words(
            {iq3_s.type, 4, iq3_s.group, bytes, {66, 1, 5, 0}, {106, 4, 3, 0}, {74, 8, 2, 0}},
            iq3_s);
        return &book;
    }
    if (type == GGML_TYPE_IQ3_XXS) {
        static const Codebook book = with_words(
            {iq3_xxs.type, 4, iq3_xxs.group, bytes, none, {66, 4, 0, 28}, {66, 7, 2, 0}}, iq3_xxs);
        return &book;
    }
    if (type == GGML_TYPE_IQ2_S) {
        static const Codebook book = with_words(
            {iq2_s.type, 8, iq2_s.group, bytes, {66, 2, 4, 0}, {74, 4, 3, 0}, {34, 8, 2, 0}},
            iq2_s);
        return &book;
    }
    return nullptr;
}

}  // namespace unity
