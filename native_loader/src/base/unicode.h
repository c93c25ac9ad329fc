#pragma once

#include <string>
#include <string_view>

namespace unity {

using View = std::u32string_view;

// Of indices, from `start` up to but without `end`.
struct Range {
    size_t start;
    size_t end;
};

inline std::u32string_view part(std::u32string_view text, Range range) {
    return text.substr(range.start, range.end - range.start);
}

// Throws if `text` is not valid UTF-8.
std::u32string to_code_points(std::string_view text);
std::string to_utf8(std::u32string_view text);

// Replaces with U+FFFD each stray byte and each unfinished character, and NUL, which ends a C
// string.
std::string repair_utf8(std::string_view bytes);

// How many bytes end `text` that more bytes could make a character of.
size_t unfinished_length(std::string_view text);

// Tells whether a character has some property.
class CharacterClass {
  public:
    // `edges` are the code points at which the class starts and stops, in turn.
    template <size_t size>
    explicit constexpr CharacterClass(const char32_t (&edges)[size]) : edges_(edges), size_(size) {}

    bool operator()(char32_t c) const;

  private:
    const char32_t* edges_;
    size_t size_;
};

extern const CharacterClass is_letter;
extern const CharacterClass is_lower_case;
// Also title case, such as U+01C5.
extern const CharacterClass is_upper_case;
// A pictograph or half of a flag. Joiners, skin tones and variation selectors are not.
extern const CharacterClass is_emoji;
extern const CharacterClass is_number;
bool is_space(char32_t c);
// As `\w` in a regular expression.
extern const CharacterClass is_word_character;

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
extern const CharacterClass is_full_stop;         // ATerm: the dot, which also ends abbreviations.
extern const CharacterClass is_other_terminator;  // STerm: every other mark that ends a sentence.
extern const CharacterClass is_sentence_continuer;  // SContinue: commas, colons and dashes.
// Close, which despite its name has the opening ones too.
extern const CharacterClass is_quote_or_bracket;
// Format: invisible marks, such as U+200B and U+200F.
extern const CharacterClass is_format_mark;

extern const CharacterClass is_opening_bracket;
// Opens a quotation in English and Chinese, but may close one in German.
extern const CharacterClass is_initial_quote;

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
