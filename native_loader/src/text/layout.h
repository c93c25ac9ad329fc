// Takes a text apart into its sentences and what lies around them.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/marks.h"

namespace unity {

// In a sentence's plain text, where a placeholder, an address or code stood.
constexpr char32_t word_slot = U'\ufffc';

struct InnerMark {
    std::u32string_view text;
    Mark::Kind kind;
    size_t offset;          // In the sentence's plain text.
    size_t partner;         // Among the sentence's marks, or `Mark::unpaired`.
    bool has_space_before;  // One that the plain text does without.
    bool stands_for_space;  // As <br> does between two words.
};

struct Sentence {
    std::u32string_view source;
    std::u32string plain;  // Its language alone.
    std::vector<InnerMark> marks;
    // All that lies between the previous sentence and this one, in two parts: up to where a space
    // could go, and from there on.
    std::u32string_view after_previous;
    std::u32string_view before;
    bool touches_previous;  // Whether a reader sees nothing between the two.
};

struct Layout {
    std::vector<Sentence> sentences;
    std::u32string_view ending;
};

// The result has views of `text`, whose marks are `marks`. `language` is as for `split_sentences`.
// A sentence with marks inside is cut into parts whose plain text `fits`.
Layout lay_out(std::u32string_view text, const std::vector<Mark>& marks, std::string_view language,
               const std::function<bool(const Sentence&)>& fits);

// Whether this character only steers how its own script is shown, as U+200F does.
bool is_invisible(char32_t c);

}  // namespace unity
