#pragma once

#include <string>
#include <string_view>

namespace unity {

// Returns the one small letter that stands for all the cases of `c`, or else `c`.
char32_t lower_case(char32_t c);

// These two follow the spelling of `language`, which is NLLB's code or empty. The first keeps the
// length of the text.
std::u32string in_lower_case(std::u32string_view text, std::string_view language);
std::u32string in_capitals(std::u32string_view text, std::string_view language);

}  // namespace unity
