#pragma once

#include <string>
#include <string_view>

namespace unity {

// Throws if `text` is not valid UTF-8.
std::u32string to_code_points(std::string_view text);
std::string to_utf8(std::u32string_view text);

// Replaces each byte that is not part of a character with U+FFFD.
std::string repair_utf8(std::string_view bytes);

bool is_letter(char32_t c);
bool is_lower_case(char32_t c);
bool is_number(char32_t c);
bool is_space(char32_t c);

inline bool is_one_of(char32_t c, std::u32string_view set) {
    return set.find(c) != std::u32string_view::npos;
}

}  // namespace unity
