#pragma once

#include <unordered_map>

#include "tasks/lexicon.h"
#include "tasks/speak/settings.h"

namespace unity {

struct Spelling {
    std::vector<int32_t> characters;
    std::vector<int32_t> owners;  // For each character, the index of its token.
};

// Turns tokens into the characters that v2's unit model reads.
class Speller {
  public:
    Speller(const Settings& settings, const Lexicon& lexicon, int64_t num_characters);

    Spelling spell(const Tokens& tokens) const;

  private:
    std::u32string text_of(const Tokens& tokens, size_t index) const;

    const Lexicon& lexicon_;
    std::unordered_map<char32_t, int32_t> ids_;
    int32_t unknown_id_;
    std::unordered_map<int32_t, std::string_view> respellings_;
};

}  // namespace unity
