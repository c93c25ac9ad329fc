#pragma once

#include <string_view>
#include <vector>

namespace unity {

// Views of `text`, with only white space between them. A line break always ends a sentence.
std::vector<std::u32string_view> split_sentences(std::u32string_view text);

}  // namespace unity
