// What a file can say, and why it cannot.
#pragma once

#include <string>
#include <vector>

#include "tasks/engine.h"

namespace unity {

// Returns the languages that the text model, the unit model and the vocoder all have. There are
// none if the file cannot speak.
std::vector<const Language*> spoken_languages(const Network& model, const Lexicon& lexicon);

// If the file fails either check, the message says what it has instead. `language` may be null.
void check_has_vocoder(const Network& model);
const Language& checked_spoken(const Engine& engine, const Language* language);

// Returns the vocoder's code for a language. If `lexicon` is not null, `query` may be any of the
// language's names.
std::string vocoder_language(const Network& model, const Lexicon* lexicon, const char* query);

}  // namespace unity
