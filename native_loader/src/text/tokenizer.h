#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "file/model_file.h"

namespace unity {

using Tokens = std::vector<int32_t>;

// Turns text into token ids and back. It adds no special tokens, and text that looks like one of
// the model's control tokens stays text. Immutable.
class Tokenizer {
  public:
    // The vocabulary's memory must outlive the tokenizer.
    static std::unique_ptr<Tokenizer> open(const StoredVocabulary& vocabulary);
    virtual ~Tokenizer() = default;

    virtual Tokens encode(std::string_view text) const = 0;
    // For a language model, also finds special tokens that are spelled out.
    virtual Tokens encode_with_special(std::string_view text) const { return encode(text); }
    // Leaves out special tokens. The ids must be valid. The result is valid UTF-8 with no NUL.
    virtual std::string decode(const Tokens& tokens) const = 0;
    // What one token adds to a text, which need not be whole characters.
    virtual std::string bytes_of(int32_t token) const { return decode({token}); }
    // Whether the token is part of a text, and no control token.
    virtual bool is_text(int32_t token) const { return !bytes_of(token).empty(); }
    virtual bool starts_word(int32_t token) const = 0;
    // The byte that a token of SentencePiece's byte fallback stands for.
    virtual std::optional<char> fallback_byte(int32_t) const { return std::nullopt; }
    // Whether the token is a later byte of a character, and so no place to cut.
    bool continues_character(int32_t token) const {
        return (fallback_byte(token).value_or(0) & 0xc0) == 0x80;
    }
    // The token that starts each prompt of a language model, if there is one.
    virtual std::optional<int32_t> start_token() const { return std::nullopt; }

    // The stretches of `text` that become `<unk>`, as they are after normalizing.
    virtual std::vector<std::string> unknown_parts(std::string_view) const { return {}; }

    const std::vector<std::string_view>& pieces() const { return pieces_; }
    // -1 if there is no such piece. Takes linear time.
    int32_t find(std::string_view piece) const;

  protected:
    explicit Tokenizer(const StoredVocabulary& vocabulary);

  private:
    std::vector<std::string_view> pieces_;
};

std::unique_ptr<Tokenizer> open_sentencepiece(const StoredVocabulary& vocabulary);
std::unique_ptr<Tokenizer> open_metaspace(const StoredVocabulary& vocabulary);
std::unique_ptr<Tokenizer> open_byte_pairs(const StoredVocabulary& vocabulary);

}  // namespace unity
