// Models have seldom seen text in capitals, and copy it or make nonsense of it. So they get the
// words as these are ordinarily written. `capitals.h` puts the capitals back.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/marks.h"
#include "text/tokenizer.h"

namespace unity {

// Returns a text of the same length, in which each stretch of capitals is in ordinary case. Marks
// and acronyms stay as they are. `language` is as for `split_sentences`.
std::u32string in_ordinary_case(std::u32string_view text, const std::vector<Mark>& marks,
                                std::string_view language, const Tokenizer& tokenizer);

// Whether a word has capitals, and no other letters. Some write ß among capitals.
bool is_in_capitals(std::u32string_view word);

}  // namespace unity
