#pragma once

#include <string>
#include <string_view>

namespace unity {

// Throws if `text` is not valid UTF-8.
std::u32string to_code_points(std::string_view text);
std::string to_utf8(std::u32string_view text);

// Replaces with U+FFFD each stray byte and each unfinished character, and NUL, which ends a C
// string.
std::string repair_utf8(std::string_view bytes);

// How many bytes end `text` that more bytes could make a character of.
size_t unfinished_length(std::string_view text);

bool is_letter(char32_t c);
bool is_lower_case(char32_t c);
// Also title case, such as U+01C5.
bool is_upper_case(char32_t c);
// A pictograph or half of a flag. Joiners, skin tones and variation selectors are not.
bool is_emoji(char32_t c);
bool is_number(char32_t c);
bool is_space(char32_t c);
// As `\w` in a regular expression.
bool is_word_character(char32_t c);

inline bool is_ascii_letter(char32_t c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

inline bool is_ascii_digit(char32_t c) {
    return c >= '0' && c <= '9';
}

inline bool is_ascii_alphanumeric(char32_t c) {
    return is_ascii_letter(c) || is_ascii_digit(c);
}

// The classes of Unicode's Sentence_Break property (UAX #29).
bool is_full_stop(char32_t c);           // ATerm: the dot, which also ends abbreviations.
bool is_other_terminator(char32_t c);    // STerm: every other mark that ends a sentence.
bool is_sentence_continuer(char32_t c);  // SContinue: commas, colons and dashes.
bool is_quote_or_bracket(char32_t c);    // Close, which despite its name has the opening ones too.
bool is_format_mark(char32_t c);         // Format: invisible marks, such as U+200B and U+200F.

bool is_opening_bracket(char32_t c);
bool is_initial_quote(
    char32_t c);  // Opens a quotation in English and Chinese, but may close one in German.

// SentencePiece's stand-in for a space.
constexpr char32_t word_marker = U'\u2581';

inline bool is_word_marker(char32_t c) {
    return c == word_marker;
}

// The length of the character that starts `text`, with its marks (UAX #29). Hangul syllables, flags
// and other sequences of whole characters are not joined.
size_t grapheme_length(std::u32string_view text);

inline bool is_one_of(char32_t c, std::u32string_view set) {
    return set.find(c) != std::u32string_view::npos;
}

}  // namespace unity
