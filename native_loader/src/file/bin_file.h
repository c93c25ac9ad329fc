// What the `.bin` files of ggml's own programs share: a file type, and then a run of tensors.
#pragma once

#include "file/model_file.h"

namespace unity {

// Passes over the header's file type, as each tensor has its own. Throws if the blocks are too old.
void check_file_type(Cursor& cursor);

// Reads to the end of the file.
void read_bin_tensors(Cursor& cursor, ModelFile& file);

}  // namespace unity
