// Takes a text apart into its sentences and what lies around them.
#pragma once

#include <functional>
#include <set>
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
    std::u32string plain;       // Its language alone, as the model is to read it.
    std::u32string as_written;  // The same, with the source's own capitals.
    size_t offset;              // Of `plain`, in the language of the whole text.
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

struct MarkedText {
    std::u32string_view written;
    std::u32string_view recased;  // The same, with each letter in the case that the model gets.
    const std::vector<Mark>& marks;
    std::string_view language;  // As for `split_sentences`.
    // Where sentences end although the rules find no end, counted as `Sentence::offset` is.
    const std::set<size_t>& ends;
};

// The result has views of `text.written`. A sentence is cut into parts until each `fits`.
Layout lay_out(const MarkedText& text, const std::function<bool(const Sentence&)>& fits);

// Whether this character only steers how its own script is shown, as U+200F does.
bool is_invisible(char32_t c);

}  // namespace unity
