// SentencePiece itself, as Meta's models were trained with it.
#include <algorithm>
#include <unordered_map>

#include "base/unicode.h"
#include "text/sentencepiece_model.h"

namespace unity {
namespace {

class SentencePieceTokenizer : public PieceTokenizer {
  public:
    explicit SentencePieceTokenizer(const StoredVocabulary& vocabulary)
        : PieceTokenizer(vocabulary, true) {
        // M2M-100's model may end with pieces that have no token. Meta's, with an offset, may not.
        const bool is_too_large = size_t(offset_) + processor_.GetPieceSize() > pieces().size();
        if (offset_ < 0 || (offset_ > 0 && is_too_large)) {
            bad_file("the file's tokenizer does not match its vocabulary");
        }
        for (int id = 0; id < processor_.GetPieceSize() && has_token(id); ++id) {
            if (is_placeholder(id)) other_words_[text_of(id + offset_)] = id + offset_;
        }
    }

    Tokens encode(std::string_view text) const override {
        Tokens tokens;
        cut(text, [&](int32_t token, const std::string&) { tokens.push_back(token); });
        return tokens;
    }

    std::string decode(const Tokens& tokens) const override {
        std::vector<std::string> texts;
        for (const int32_t token : tokens) {
            const int id = token - offset_;
            if (id < 0 || id >= processor_.GetPieceSize()) continue;
            if (!is_placeholder(id)) {
                texts.push_back(processor_.IdToPiece(id));
                continue;
            }
            // SentencePiece copies a piece that it does not know, but would copy its markers too.
            const std::string word = repair_utf8(text_of(token));
            for (size_t start = 0, end; start < word.size(); start = end + marker_bytes.size()) {
                end = std::min(word.find(marker_bytes, start), word.size());
                if (end > start) texts.push_back(word.substr(start, end - start));
                if (end < word.size()) texts.emplace_back(marker_bytes);
            }
        }
        return repair_utf8(processor_.DecodePieces(texts));
    }

    std::vector<std::string> unknown_parts(std::string_view text) const override {
        std::vector<std::string> parts;
        cut(text, [&](int32_t token, const std::string& piece) {
            if (token != unk_) return;
            parts.push_back(
                piece.substr(piece.rfind(marker_bytes, 0) == 0 ? marker_bytes.size() : 0));
        });
        return parts;
    }

  private:
    bool has_token(int id) const { return size_t(id + offset_) < pieces().size(); }

    std::string text_of(int32_t token) const { return with_word_markers(pieces()[token]); }

    // Calls `visit` with each token of the text, and the piece of the text that it stands for.
    template <class Visit>
    void cut(std::string_view text, const Visit& visit) const {
        const auto whole = processor_.EncodeAsImmutableProto(text);
        for (const auto& part : whole.pieces()) {
            const int id = part.id();
            int32_t token = has_token(id) ? id + offset_ : unk_;
            if (id == processor_.unk_id()) {
                const auto found = other_words_.find(part.piece());
                if (found != other_words_.end()) token = found->second;
            }
            visit(token, part.piece());
        }
    }

    // The tokens that only the vocabulary has. SentencePiece leaves a run of characters that it
    // does not know in one piece, which may be one of them.
    std::unordered_map<std::string, int32_t> other_words_;
};

}  // namespace

std::unique_ptr<Tokenizer> open_sentencepiece(const StoredVocabulary& vocabulary) {
    return std::make_unique<SentencePieceTokenizer>(vocabulary);
}

}  // namespace unity
