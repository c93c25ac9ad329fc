#pragma once

#include <string_view>
#include <vector>

namespace unity {

// Views of `text`, with only white space between them. A line break always ends a sentence.
// `language` is NLLB's code, such as "deu_Latn", or empty if it is unknown.
// `full_stops.h` has the rules for a dot, and `unpunctuated.h` those for text without stops.
std::vector<std::u32string_view> split_sentences(std::u32string_view text,
                                                 std::string_view language);

}  // namespace unity
