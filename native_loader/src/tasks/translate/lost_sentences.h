// A stop that was taken for an abbreviation's may end a sentence after all, and a model that gets
// two sentences often translates only one. This finds out from the translation.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/range.h"

namespace unity {

// Returns the parts that a sentence would have if each stop inside it ended one. There is just one
// part if it has no such stop.
std::vector<Range> parts_between_stops(std::u32string_view sentence);

struct TranslatedPart {
    std::u32string_view source;
    std::u32string translation;  // Of this part by itself. It is empty if that failed.
};

// If the translation of the whole sentence lacks a part, returns the index of the part before which
// the sentence should be split.
std::optional<size_t> split_to_recover(std::u32string_view translation,
                                       const std::vector<TranslatedPart>& parts);

}  // namespace unity
