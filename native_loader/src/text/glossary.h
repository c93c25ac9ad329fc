// Terms that must come out a given way. Each becomes a mark whose text is its translation, so the
// model sees a stand-in for it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/marks.h"
#include "text/term_index.h"

namespace unity {

// A text in which each term has been replaced by its translation.
struct GlossedText {
    struct Replacement {
        size_t end;  // In `text`.
        size_t original_end;
    };

    // What stood in the place of `part`, which is a view of `text` that cuts no translation.
    std::u32string_view original_of(std::u32string_view part) const;

    std::u32string original;
    std::u32string text;
    std::vector<Mark> marks;  // Of `text`: those that the original has, and one for each term.
    std::vector<Replacement> replacements;
};

class Glossary {
  public:
    // `entries` is as for `unity_glossary_new`, and may be null.
    explicit Glossary(const char* const* entries);

    bool empty() const { return translations_.empty(); }
    const std::vector<std::u32string>& translations() const { return translations_; }

    // Goes from left to right, and takes the longest term at each place. `language` is as for
    // `find_marks`.
    GlossedText apply(std::u32string original, std::string_view language) const;

  private:
    Glossary(const std::vector<std::u32string>& terms, std::vector<std::u32string> translations);

    TermIndex terms_;
    std::vector<std::u32string> translations_;
};

}  // namespace unity

struct unity_glossary : unity::Glossary {
    using Glossary::Glossary;
};
