#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "text/language_tags.h"

namespace unity {

struct Language {
    std::string code;       // As the model spells it.
    int32_t token;          // -1 if the model names it in words.
    std::string name;       // In English, if known.
    std::string full_code;  // Its language and script as NLLB writes them, if known.
    LanguageTag tag;
};

class Languages {
  public:
    using Codes = std::vector<std::pair<std::string_view, int32_t>>;  // Each with its token.

    // A code that comes again is left out. The codes follow BCP 47 if one has two letters.
    explicit Languages(const Codes& codes = {}, CodeStyle style = CodeStyle::seamless);
    // All of NLLB's languages.
    static Languages known();

    // Its other languages were dropped, which a refusal then says.
    void mark_as_trimmed() { is_trimmed_ = true; }

    const std::vector<Language>& all() const { return languages_; }

    // Accepts either model family's code, a BCP 47 tag, a token or an English name, in any
    // case. Throws a message with the close matches unless exactly one language fits, in the script
    // that the query names or implies.
    const Language& resolve(const std::string& query) const;

  private:
    [[noreturn]] void refuse_unknown(const std::string& query, const std::string& key) const;
    std::vector<const Language*> close_to(const std::string& key) const;

    std::vector<Language> languages_;
    CodeStyle style_;
    bool is_trimmed_ = false;
};

// Whether the language puts a space between sentences.
bool uses_spaces(const std::string& code);

}  // namespace unity
