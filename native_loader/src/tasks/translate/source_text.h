// Turns a sentence into tokens that the model can take.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/lexicon.h"

namespace unity {

// The characters of one text that a vocabulary lacks.
class UnknownCharacters {
  public:
    void note(const Tokenizer& tokenizer, std::string_view text);
    // Empty if there were none.
    std::string warning() const;

  private:
    std::set<char32_t> characters_;
};

// The most tokens in a sentence, before it is cut.
int64_t sentence_limit(const ModelFile& file, const unity_options& options, int64_t max_seq_len);

// Typographic quotes and dashes that the vocabulary lacks become plain ones.
Tokens encode_sentence(const Lexicon& lexicon, std::u32string_view sentence,
                       UnknownCharacters& unknown);

// Parts of at most `limit` tokens, which end after a clause or a word where possible.
std::vector<Tokens> cut_to_fit(const Tokenizer& tokenizer, const Tokens& tokens, int64_t limit);

}  // namespace unity
