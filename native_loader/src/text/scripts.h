#pragma once

#include "base/unicode.h"

// The scripts that have rules of their own for ending a sentence, told by their Unicode blocks.
namespace unity::scripts {

inline bool is_between(char32_t c, char32_t first, char32_t last) {
    return c >= first && c <= last;
}

inline bool is_greek(char32_t c) {
    return is_between(c, 0x386, 0x3ce) || is_between(c, 0x1f00, 0x1fff);
}

inline bool is_armenian(char32_t c) {
    return is_between(c, 0x531, 0x587);
}

// Devanagari to Sinhala.
inline bool is_indic(char32_t c) {
    return is_between(c, 0x900, 0xdff);
}

// Devanagari, Bengali, Gurmukhi and Odia.
inline bool uses_danda(char32_t c) {
    return is_between(c, 0x900, 0xa7f) || is_between(c, 0xb00, 0xb7f);
}

inline bool is_thai(char32_t c) {
    return is_between(c, 0xe01, 0xe4e);
}

inline bool is_lao_or_khmer(char32_t c) {
    return is_between(c, 0xe81, 0xecd) || is_between(c, 0x1780, 0x17d3);
}

inline bool is_ethiopic(char32_t c) {
    return is_between(c, 0x1200, 0x139f);
}

inline bool is_hangul(char32_t c) {
    return is_between(c, 0xac00, 0xd7a3) || is_between(c, 0x1100, 0x11ff);
}

inline bool is_han_or_kana(char32_t c) {
    return is_between(c, 0x3041, 0x9fff) || is_between(c, 0xff66, 0xff9f) ||
           is_between(c, 0x20000, 0x3ffff);
}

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
