// The same words can be typed in ways that look alike to a reader, but not to a tokenizer.
#pragma once

#include <string>
#include <string_view>

#include "text/tokenizer.h"

namespace unity {

// Returns the text without soft hyphens and other invisible characters that break up its words, and
// with a letter for each entity that spells one, as in "caf&eacute;". Marks stay as they are.
std::u32string with_whole_words(std::u32string_view text);

// Returns the text with plain quotes, dashes and stops for those that the vocabulary lacks, and
// without the invisible characters that it lacks.
std::u32string with_known_punctuation(std::u32string_view text, const Tokenizer& tokenizer);

}  // namespace unity
