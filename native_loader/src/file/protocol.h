// How to talk to a model, as the keys of `unity.protocol`. `docs/formats.md` describes them.
#pragma once

#include "file/model_file.h"

namespace unity {

// Returns the protocol of a file that stores none: another program's, or one of format version 1 or
// 2. `formats/conventions.py` works out the same.
Config implied_protocol(const ModelFile& file);

// "eng" for "__eng__", and empty for a piece that is not spelled as Meta spells a language.
std::string_view meta_language_of(std::string_view piece);

}  // namespace unity
