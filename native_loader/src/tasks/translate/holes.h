// A model writes <unk> where it wants a letter that its vocabulary lacks. That leaves a hole in a
// word, which another wording may avoid.
#pragma once

#include <string>

#include "tasks/lexicon.h"

namespace unity {

constexpr char32_t hole = U'\ufffd';

// Returns the text of the tokens, with `hole` for each <unk>.
std::string decode_with_holes(const Lexicon& lexicon, const Tokens& tokens);

// Returns whether the text had a hole.
bool fill_first_hole(std::string& text, std::string_view letters);

// Returns the prompt of a search that words anew what `first` has from just before its first hole.
Prompt prompt_for_other_wording(Prompt prompt, const Hypothesis& first, const Lexicon& lexicon);

// Returns `first`, led by the one of `second`'s hypotheses that changes the least. That must be
// nearly as likely, and must neither drop a word with a hole nor misspell it.
SearchResult with_other_wording(SearchResult first, const SearchResult& second,
                                const Lexicon& lexicon);

}  // namespace unity
