// Gives a translation the capitals that `in_ordinary_case` took from its source.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/unicode.h"
#include "text/layout.h"
#include "text/mark_placement.h"

namespace unity {

class Capitals {
  public:
    // The sentence must outlive this.
    explicit Capitals(const Sentence& sentence);

    // Returns the phrases whose own translations help `restore` to find their words.
    std::vector<std::u32string> phrases() const;

    // `language` is the translation's, as for `in_capitals`.
    std::u32string restore(std::u32string translation, const Phrases& phrases,
                           std::string_view language) const;
    // Returns some words of the translation as `restore` writes them in a whole sentence of
    // capitals. For any other sentence, it returns them as they are.
    std::u32string restore_if_whole(std::u32string_view words, std::string_view language) const;

  private:
    const Sentence& sentence_;
    bool is_whole_ = false;
    std::vector<Range> stretches_;  // Of the plain text, unless it is whole.
    // Words such as "mg" and "iPhone", which have small letters even among capitals.
    std::vector<std::u32string_view> small_words_;
};

}  // namespace unity
