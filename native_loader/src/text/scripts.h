#pragma once

#include "base/unicode.h"

// The scripts that have rules of their own for ending a sentence, told by their Unicode blocks.
namespace unity::scripts {

inline bool is_between(char32_t c, char32_t first, char32_t last) {
    return c >= first && c <= last;
}

// Takes the first and the last character of each block.
template <char32_t first, char32_t last, char32_t... others>
bool is_in_blocks(char32_t c) {
    if (is_between(c, first, last)) return true;
    if constexpr (sizeof...(others) > 0) return is_in_blocks<others...>(c);
    return false;
}

inline constexpr auto is_greek = is_in_blocks<0x386, 0x3ce, 0x1f00, 0x1fff>;
inline constexpr auto is_armenian = is_in_blocks<0x531, 0x587>;
// Devanagari to Sinhala.
inline constexpr auto is_indic = is_in_blocks<0x900, 0xdff>;
// Devanagari, Bengali, Gurmukhi and Odia.
inline constexpr auto uses_danda = is_in_blocks<0x900, 0xa7f, 0xb00, 0xb7f>;
inline constexpr auto is_thai = is_in_blocks<0xe01, 0xe4e>;
inline constexpr auto is_lao_or_khmer = is_in_blocks<0xe81, 0xecd, 0x1780, 0x17d3>;
inline constexpr auto is_ethiopic = is_in_blocks<0x1200, 0x139f>;
inline constexpr auto is_hangul = is_in_blocks<0xac00, 0xd7a3, 0x1100, 0x11ff>;
inline constexpr auto is_han_or_kana =
    is_in_blocks<0x3041, 0x9fff, 0xff66, 0xff9f, 0x20000, 0x3ffff>;

// Georgian letters are lower case to Unicode, but sentences start with them.
inline bool is_small(char32_t c) {
    return is_lower_case(c) && !is_between(c, 0x10d0, 0x10ff);
}

// Stands for a placeholder or an address.
constexpr char32_t object_replacement = U'\ufffc';

inline bool is_capital(char32_t c) {
    return is_upper_case(c) || c == object_replacement;
}

inline bool is_caseless(char32_t c) {
    return is_word_character(c) && c != '_' && !is_number(c) && !is_small(c) && !is_capital(c) &&
           !is_between(c, 0x2b0, 0x36f);  // Modifiers and accents belong to cased scripts.
}

}  // namespace unity::scripts
