#pragma once

#include <string_view>

#include "text/word_lists.h"

namespace unity {

// Whether a dot with a space after it ends a sentence, rather than an abbreviation, an initial or
// an ordinal number. `before` is the sentence up to the dot. `after` starts with the next word.
bool spaced_dot_ends_sentence(std::u32string_view before, std::u32string_view after,
                              const WordLists& lists);

// The same for a dot with no space after it, which may also be part of an address or of code.
bool joined_dot_ends_sentence(std::u32string_view before, std::u32string_view after,
                              const WordLists& lists);

// Keeps inner dots ("U.S"), and what a suffix or a score is joined to ("don't", "2-1").
std::u32string_view last_word(std::u32string_view text);

// Whether `text` starts with a capitalised function word, such as "The".
bool starts_with_starter(std::u32string_view text, const WordLists& lists);

// Whether the first letter is a small one, which shows that the writer uses no capitals.
bool starts_in_lower_case(std::u32string_view sentence);

}  // namespace unity
