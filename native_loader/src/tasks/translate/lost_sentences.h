// A stop that was taken for an abbreviation's may end a sentence after all, and a model that gets
// two sentences often translates only one. This finds out from the translation.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/unicode.h"

namespace unity {

// Returns the parts that a sentence would have if each stop inside it ended one. There is just one
// part if it has no such stop.
std::vector<Range> parts_between_stops(std::u32string_view sentence);

struct TranslatedPart {
    std::u32string_view source;
    std::u32string translation;  // Of this part by itself. It is empty if that failed.
};

struct Loss {
    std::optional<size_t> split;  // The part before which a split would recover what was lost.
    bool is_suspected = false;  // Whether a part may be lost, but a split could as well cut a name.
};

// Finds out whether the translation of the whole sentence lacks one of its parts.
Loss find_loss(std::u32string_view translation, const std::vector<TranslatedPart>& parts);

}  // namespace unity
