#pragma once

#include <string>
#include <vector>

#include "text/tokenizer.h"

namespace unity {

struct Language {
    std::string code;  // As the model spells it.
    int32_t token;
    std::string name;  // In English, if known.
    std::vector<std::string> aliases;
};

class Languages {
  public:
    explicit Languages(const Tokenizer& tokenizer);

    const std::vector<Language>& all() const { return languages_; }

    // Accepts either model family's code, a two-letter code, a token or an English name, in any
    // case. Throws a message with the close matches unless exactly one language fits.
    const Language& resolve(const std::string& query) const;

  private:
    std::vector<const Language*> matches(const std::string& key) const;
    std::vector<const Language*> close_to(const std::string& key) const;

    std::vector<Language> languages_;
};

// Whether the language puts a space between sentences.
bool uses_spaces(const std::string& code);

}  // namespace unity
