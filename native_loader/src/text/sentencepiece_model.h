// Makes and loads serialized SentencePiece models.
#pragma once

#include <sentencepiece_processor.h>

#include <string>
#include <string_view>
#include <vector>

namespace unity {

// Meta's files have only pieces and scores. This is the model that they make, with SentencePiece's
// default normalisation.
std::string rebuild_model(const std::vector<std::string_view>& pieces, std::string_view scores);

// The same model, which takes its input exactly as it is given.
std::string without_normalization(std::string_view model);

void load_sentencepiece(sentencepiece::SentencePieceProcessor& processor, std::string_view model);

// The stretches of `text` that become `<unk>`.
std::vector<std::string> unknown_pieces(const sentencepiece::SentencePieceProcessor& processor,
                                        std::string_view text);

// A `.ggml` file has a space for the marker.
bool starts_with_word_marker(std::string_view piece);

}  // namespace unity
