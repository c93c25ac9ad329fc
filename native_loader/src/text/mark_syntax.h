// How marks are spelled. Each function returns the length of the mark that starts `text`, or 0.
#pragma once

#include <string_view>

namespace unity {

// Whether this character would run on with a name beside it. Chinese, Japanese and Korean do not.
bool joins_name(char32_t c);

// A URL, or one that starts with "www." or "mailto:".
size_t url_length(std::u32string_view text);
// An e-mail address, a host's or a file's name, a path, a @handle, a #hashtag, a --flag or a name
// in code.
size_t name_length(std::u32string_view text);

// As in {name}, {0:>8}, ${name}, $(name), $NAME, %(name)s, %1$s, %NAME%, %1 and <@U12>.
size_t named_placeholder_length(std::u32string_view text);
// As in %s, %.2f and {}.
size_t positional_placeholder_length(std::u32string_view text);

// Mathematics between dollar signs, as in $x^2$.
size_t formula_length(std::u32string_view text);

// In ICU's messages, what opens a choice up to its first case's text: "{n, plural, one {".
size_t choice_start_length(std::u32string_view text);
// What leads from the text of one case to that of the next: "} other {".
size_t next_case_length(std::u32string_view text);

size_t entity_length(std::u32string_view text);
// A run of emoji, with their joiners and modifiers, or of pictures such as ♪ and ✓.
size_t emoji_length(std::u32string_view text);
// An emoji that is typed out, as in :-) and :smile:.
size_t typed_emoji_length(std::u32string_view text);
// An escape sequence for a terminal, such as a colour.
size_t terminal_code_length(std::u32string_view text);
// As in [1], [2, 5] and [^note].
size_t footnote_length(std::u32string_view text);
// What ends the text of a link in Markdown: ](target) or ][reference].
size_t link_end_length(std::u32string_view text);
// One bullet, number, check box, heading mark or quotation mark, with the spaces after it.
size_t list_mark_length(std::u32string_view text);

}  // namespace unity
