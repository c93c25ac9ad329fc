// A tokenizer loses a character that its vocabulary lacks, and changes the value of a few others:
// it reads 10³ as 103. So these go around the model, as marks.
#pragma once

#include <string_view>
#include <vector>

#include "text/marks.h"
#include "text/tokenizer.h"

namespace unity {

struct Unreadable {
    std::vector<Mark> marks;  // Those that were given, and the new ones, in order.
    // The new marks that are words of the language, which thus stay untranslated. Names, numbers
    // and units need no translating, and are not among them.
    std::vector<std::u32string_view> untranslated;
};

// `marks` are those that the text has already. `language` is as for `split_sentences`. The result
// has views of `text`.
Unreadable find_unreadable(std::u32string_view text, const std::vector<Mark>& marks,
                           std::string_view language, const Tokenizer& tokenizer);

// Whether normalizing would turn this character into a space, or into digits of another value.
bool is_misread(char32_t c);

}  // namespace unity
