#include <normalization_rule.h>
#include <sentencepiece_processor.h>

#include <algorithm>
#include <cmath>

#include "text/tokenizer.h"

namespace unity {
namespace {

constexpr std::string_view word_marker = "\u2581";

// A length-delimited field of a protocol buffer.
std::string field(int number, std::string_view bytes) {
    std::string encoded(1, static_cast<char>(number << 3 | 2));
    size_t size = bytes.size();
    for (; size >= 0x80; size >>= 7) encoded += static_cast<char>(size | 0x80);
    return (encoded += static_cast<char>(size)).append(bytes);
}

std::string small_field(int number, char value) {
    return {static_cast<char>(number << 3), value};
}

bool is_control(std::string_view piece) {
    return !language_of(piece).empty() || piece == "<pad>" || piece == "<s>" || piece == "</s>" ||
           (piece[0] == '<' && ends_with(piece, "_DATA>"));
}

// Meta's files have only pieces and scores. This is the model that they make, with
// SentencePiece's default normalisation. The numbers are those of `sentencepiece_model.proto`.
std::string rebuild_model(const std::vector<std::string_view>& pieces, std::string_view scores) {
    enum : char {
        normal = 1,
        unknown = 2,
        control = 3,
        unigram = 1,
        bpe = 2,
        score_tag = 2 << 3 | 5
    };
    if (!scores.empty() && scores.size() != pieces.size() * sizeof(float)) {
        bad_file("the file is damaged: the vocabulary and its scores differ in length");
    }
    std::string model;
    bool are_ranks = true;  // A unigram model's scores are log-probabilities.
    for (size_t id = 0; id < pieces.size(); ++id) {
        if (pieces[id].empty()) bad_file("the file is damaged: token ", id, " is empty");
        std::string text;
        for (const char c : pieces[id]) text += c == ' ' ? word_marker : std::string_view(&c, 1);
        const float value = scores.empty() ? -static_cast<float>(id)
                                           : Cursor(scores.substr(4 * id)).read<float>("a score");
        are_ranks = are_ranks && value == std::floor(value);
        const std::string score =
            std::string(1, score_tag).append(reinterpret_cast<const char*>(&value), 4);
        const char type = text == "<unk>" ? unknown : is_control(text) ? control : normal;
        model += field(1, field(1, text) + score + small_field(3, type));
    }
    const std::string_view nmt_nfkc(sentencepiece::kNormalizationRules_blob[1].data,
                                    sentencepiece::kNormalizationRules_blob[1].size);
    return model + field(2, small_field(3, are_ranks ? bpe : unigram)) +
           field(3, field(2, nmt_nfkc));
}

class SentencePieceTokenizer : public Tokenizer {
  public:
    explicit SentencePieceTokenizer(const StoredVocabulary& vocabulary) : Tokenizer(vocabulary) {
        const auto status = processor_.LoadFromSerializedProto(
            vocabulary.sentencepiece.empty() ? rebuild_model(pieces(), vocabulary.scores)
                                             : vocabulary.sentencepiece);
        if (!status.ok()) bad_file("the file's tokenizer is damaged: ", status.message());
        offset_ = find("<unk>") - processor_.unk_id();
        if (offset_ < 0 || size_t(offset_) + processor_.GetPieceSize() > pieces().size()) {
            bad_file("the file's tokenizer does not match its vocabulary");
        }
    }

    Tokens encode(std::string_view text) const override {
        Tokens tokens = processor_.EncodeAsIds(text);
        for (int32_t& token : tokens) token += offset_;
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
        const std::string_view piece = pieces()[token];
        return piece.substr(0, 1) == " " || piece.substr(0, word_marker.size()) == word_marker;
    }

    std::vector<std::string> unknown_parts(std::string_view text) const override {
        std::vector<std::string> parts = processor_.EncodeAsPieces(text);
        const auto is_known = [&](const std::string& piece) {
            return processor_.PieceToId(piece) != processor_.unk_id();
        };
        parts.erase(std::remove_if(parts.begin(), parts.end(), is_known), parts.end());
        return parts;
    }

  private:
    sentencepiece::SentencePieceProcessor processor_;
    int32_t offset_;  // A token's id less SentencePiece's.
};

}  // namespace

std::unique_ptr<Tokenizer> open_sentencepiece(const StoredVocabulary& vocabulary) {
    return std::make_unique<SentencePieceTokenizer>(vocabulary);
}

}  // namespace unity
