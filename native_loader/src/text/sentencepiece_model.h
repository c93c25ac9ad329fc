// Makes and loads serialized SentencePiece models.
#pragma once

#include <sentencepiece_processor.h>

#include <optional>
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

// Whether the model has the piece under a made-up name, so that only the vocabulary has its text.
bool is_placeholder(const sentencepiece::SentencePieceProcessor& processor, int id);

// The piece of byte fallback for this byte, such as `<0xC5>`.
std::string byte_piece(uint8_t byte);
// The byte that a piece of byte fallback stands for.
std::optional<char> fallback_byte_of(const sentencepiece::SentencePieceProcessor& processor,
                                     int id);

// The text of a run of such bytes. As in SentencePiece, each that is no part of a character becomes
// U+FFFD. So does NUL.
std::string text_of_bytes(std::string_view bytes);

constexpr std::string_view marker_bytes = "\u2581";  // `word_marker` in UTF-8.

// A `.ggml` file has a space for the marker.
bool starts_with_word_marker(std::string_view piece);
std::string with_word_markers(std::string_view piece);

}  // namespace unity
