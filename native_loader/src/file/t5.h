// llama.cpp's layout of T5 names no layers, so this gives it those of
// `formats/architectures/t5.py`.
#pragma once

#include "file/model_file.h"

namespace unity {

void interpret_t5_gguf(ModelFile& file);

}  // namespace unity
