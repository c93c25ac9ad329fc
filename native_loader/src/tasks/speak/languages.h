// What a file can say, and why it cannot.
#pragma once

#include <string>
#include <vector>

#include "model/network.h"
#include "tasks/lexicon.h"

namespace unity {

// Those that the text model, the unit model and the vocoder all have. Empty if it cannot speak.
std::vector<const Language*> spoken_languages(const Network& model, const Lexicon& lexicon);

// These throw a message that says what the file has instead. `language` may be null.
void check_has_vocoder(const Network& model);
void check_speaks(const Network& model, const Lexicon& lexicon, const Language* language);

// The vocoder's code for a language, which a `lexicon` lets the caller give in any of its forms.
std::string vocoder_language(const Network& model, const Lexicon* lexicon, const char* query);

}  // namespace unity
