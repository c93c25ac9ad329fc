// Makes and loads serialized SentencePiece models.
#pragma once

#include <sentencepiece_processor.h>

#include <string>
#include <string_view>
#include <vector>

#include "file/model_file.h"

namespace unity {

// The vocabulary's own or, if the file holds it in another form, the one that its pieces make.
std::string sentencepiece_model(const StoredVocabulary& vocabulary);

// The same model, which takes its input exactly as it is given.
std::string without_normalization(std::string model);

void load_sentencepiece(sentencepiece::SentencePieceProcessor& processor, std::string_view model);

// The stretches of `text` that become `<unk>`.
std::vector<std::string> unknown_pieces(const sentencepiece::SentencePieceProcessor& processor,
                                        std::string_view text);

// A `.ggml` file has a space for the marker.
bool starts_with_word_marker(std::string_view piece);

}  // namespace unity
