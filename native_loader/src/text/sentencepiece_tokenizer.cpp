// SentencePiece itself, as Meta's models were trained with it.
#include "text/sentencepiece_model.h"
#include "text/tokenizer.h"

namespace unity {
namespace {

class SentencePieceTokenizer : public Tokenizer {
  public:
    explicit SentencePieceTokenizer(const StoredVocabulary& vocabulary) : Tokenizer(vocabulary) {
        load_sentencepiece(processor_, sentencepiece_model(vocabulary));
        unk_ = find("<unk>");
        offset_ = unk_ - processor_.unk_id();
        // M2M-100's model may end with pieces that have no token. Meta's, with an offset, may not.
        const bool is_too_large = size_t(offset_) + processor_.GetPieceSize() > pieces().size();
        if (offset_ < 0 || (offset_ > 0 && is_too_large)) {
            bad_file("the file's tokenizer does not match its vocabulary");
        }
    }

    Tokens encode(std::string_view text) const override {
        Tokens tokens = processor_.EncodeAsIds(text);
        for (int32_t& token : tokens) {
            token = size_t(token + offset_) < pieces().size() ? token + offset_ : unk_;
        }
        return tokens;
    }

    std::string decode(const Tokens& tokens) const override {
        std::vector<int> ids;
        for (const int32_t token : tokens) {
            const int id = token - offset_;
            if (id >= 0 && id < processor_.GetPieceSize()) ids.push_back(id);
        }
        return processor_.DecodeIds(ids);
    }

    bool starts_word(int32_t token) const override {
        return starts_with_word_marker(pieces()[token]);
    }

    std::vector<std::string> unknown_parts(std::string_view text) const override {
        return unknown_pieces(processor_, text);
    }

  private:
    sentencepiece::SentencePieceProcessor processor_;
    int32_t unk_;
    int32_t offset_;  // A token's id less SentencePiece's.
};

}  // namespace

std::unique_ptr<Tokenizer> open_sentencepiece(const StoredVocabulary& vocabulary) {
    return std::make_unique<SentencePieceTokenizer>(vocabulary);
}

}  // namespace unity
