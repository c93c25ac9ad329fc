#pragma once

#include <string_view>

namespace unity {

enum class WordKind {
    // Abbreviations, without their dot, by what may follow them within a sentence. Each kind
    // may also stand wherever the later ones may.
    before_name,        // "Dr"
    before_lower_case,  // "etc"
    before_number,      // "No"

    starter,  // A capitalised function word, such as "The", which is unlikely to be a name.
    month,    // As written after an ordinal number: "12. Mai".
};

// One language's words, together with those that hold in every language.
class WordLists {
  public:
    // `language` is NLLB's code, with or without its script. Any other gets the shared words only.
    explicit WordLists(std::string_view language);

    bool has(WordKind kind, std::u32string_view word) const;
    bool has_own_abbreviations() const;
    bool writes_ordinals_with_a_dot() const;
    // Elsewhere the word after an ordinal is nearly always in lower case.
    bool has_capitals_after_ordinals() const {
        return code_ == "deu" || code_ == "ltz" || code_ == "tur";
    }
    // English is the default, so text that is said to be English may be in any language.
    bool may_be_any_language() const { return code_.empty() || code_ == "eng"; }

  private:
    std::string_view code_;
};

}  // namespace unity
