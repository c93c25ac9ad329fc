// The model sees each placeholder, address or piece of code as a made-up name, which it copies.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/unicode.h"
#include "text/layout.h"

namespace unity {

// A word mark is written in three ways: as itself, as its stand-in ("X1"), and as a symbol, which
// is the one character `first_symbol` + its index among the sentence's marks.
class StandIns {
  public:
    // The sentence must outlive this.
    explicit StandIns(const Sentence& sentence);

    bool empty() const { return mark_indices_.empty(); }
    // The sentence's plain text, with symbols.
    const std::u32string& source() const { return source_; }
    // What the model is to translate, for the whole plain text or a part of it.
    std::u32string model_input() const { return model_input({0, source_.size()}); }
    std::u32string model_input(Range range) const;

    // The model's output, with a symbol for the first use of each stand-in, and without repeats.
    std::u32string with_symbols(std::u32string_view output) const;
    // Puts in the symbols that `translation` lacks, and mends the order of positional placeholders.
    // Returns the marks whose place is thus a guess.
    std::vector<std::u32string_view> complete(std::u32string& translation) const;
    // The text with each symbol's own mark, and a space where a word would run on with one.
    std::u32string with_marks(std::u32string_view text) const;

  private:
    const InnerMark& mark_of(char32_t symbol) const;
    bool is_stand_in(size_t number) const;
    void put_back(char32_t symbol, std::u32string& translation) const;

    const Sentence& sentence_;
    std::u32string source_;
    std::vector<size_t> mark_indices_;  // By the stand-in's number, less `first_number_`.
    size_t first_number_ = 1;
    std::vector<size_t> own_numbers_;  // Of the names like X1 that the sentence has itself.
};

std::u32string without_symbols(std::u32string_view text);

}  // namespace unity
