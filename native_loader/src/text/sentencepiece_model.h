// What the two tokenizers for SentencePiece's vocabularies share.
#pragma once

#include <sentencepiece_processor.h>

#include "text/tokenizer.h"

namespace unity {

class PieceTokenizer : public Tokenizer {
  public:
    bool starts_word(int32_t token) const override;
    std::optional<char> fallback_byte(int32_t token) const override;

  protected:
    // Loads the vocabulary's own model or, if the file holds it in another form, the one that its
    // pieces make. Unless it `normalizes`, the model takes its input exactly as it is given.
    PieceTokenizer(const StoredVocabulary& vocabulary, bool normalizes);

    // Whether the model has the piece under a made-up name, so that only the vocabulary has its
    // text.
    bool is_placeholder(int id) const;

    sentencepiece::SentencePieceProcessor processor_;
    const int32_t unk_ = find("<unk>");
    int32_t offset_;  // A token's id less SentencePiece's.
};

// The piece of byte fallback for this byte, such as `<0xC5>`.
std::string byte_piece(uint8_t byte);

constexpr std::string_view marker_bytes = "\u2581";  // `word_marker` in UTF-8.

// A `.ggml` file has a space for the marker.
std::string with_word_markers(std::string_view piece);

}  // namespace unity
