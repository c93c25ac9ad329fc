// Finds in a translation the words that stand for some words of its source.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/unicode.h"

namespace unity {

// A character from here on, past the end of Unicode, is a word of its own that matches only itself.
constexpr char32_t first_symbol = 0x110000;

// A text and where its words are, without their punctuation. In a script that is written with no
// spaces, each character counts as a word.
struct Words {
    explicit Words(std::u32string_view whole);

    // The words that `range` touches, as indices into `all`.
    Range touched_by(Range range) const;
    // The characters of the words with these indices.
    Range characters_of(Range indices) const;
    // How far through the words a position is, from 0 to 1.
    double share_before(size_t position) const;

    std::u32string_view text;
    std::vector<Range> all;
};

struct WordQuery {
    std::vector<std::u32string> clues;  // What the words may look like.
    double start_share;                 // Where they would be if the order of words were kept.
    double end_share;
};

// The run of words, among those with the indices `within`, that fits the query best. `accept` turns
// a run into the result, or turns it down.
std::optional<Range> find_words(const Words& words, Range within, const WordQuery& query,
                                const std::function<std::optional<Range>(Range)>& accept);

bool is_unspaced(char32_t c);

}  // namespace unity
