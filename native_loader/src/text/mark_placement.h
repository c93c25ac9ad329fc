// Puts a sentence's tags and other silent marks into its translation.
//
// The model never sees them, so they cannot change its words. To find where a pair goes, the words
// inside it are translated by themselves, and the most similar words of the translation are taken.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "text/stand_ins.h"

namespace unity {

// From a phrase to its translation.
using Phrases = std::map<std::u32string, std::u32string>;

// The phrases whose translations `place_marks` needs.
std::vector<std::u32string> marked_phrases(const Sentence& sentence, const StandIns& stand_ins);

// `translation` has symbols, and so does the result. Each mark is placed once, and pairs nest as
// they did.
std::u32string place_marks(const Sentence& sentence, const StandIns& stand_ins,
                           std::u32string_view translation, const Phrases& phrases);

}  // namespace unity
