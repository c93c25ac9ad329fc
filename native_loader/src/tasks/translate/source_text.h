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
    // Notes those that the tokenizer turns into others, as it turns ³ into 3.
    void note_misread(const Tokenizer& tokenizer, std::u32string_view text);
    // Returns a warning that lists the characters, or an empty string if there were none.
    std::string warning() const;

  private:
    std::set<char32_t> characters_;
};

// Returns the most tokens that a sentence may have before it is cut into parts.
int64_t sentence_limit(const ModelFile& file, const unity_options& options, int64_t max_seq_len);

// Throws unless `truncate` allows the cut that a text of `size` tokens needs. `what` names it.
void check_length(const char* what, int64_t size, int64_t limit, bool truncate);

// Returns a sentence's tokens. Punctuation that the vocabulary lacks becomes its plain
// form, and the other characters that it lacks are noted in `unknown`.
Tokens encode_sentence(const Lexicon& lexicon, std::u32string_view sentence,
                       UnknownCharacters& unknown);

// Returns `tokens` in parts of at most `limit`, which end after a clause or a word where possible.
std::vector<Tokens> cut_to_fit(const Tokenizer& tokenizer, const Tokens& tokens, int64_t limit);

}  // namespace unity
