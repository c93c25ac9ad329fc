#pragma once

#include <string_view>
#include <vector>

namespace unity {

// Cuts long Thai text, and long text with no punctuation, into pieces of about a sentence's length.
// It cuts only at spaces, and returns any other text whole. `text` has no space at either end.
std::vector<std::u32string_view> split_unpunctuated(std::u32string_view text, bool ends_in_stop);

}  // namespace unity
