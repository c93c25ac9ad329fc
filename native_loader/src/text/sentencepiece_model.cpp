#include "text/sentencepiece_model.h"

#include <normalization_rule.h>

#include <algorithm>
#include <cmath>

#include "text/tokenizer.h"

namespace unity {
namespace {

constexpr std::string_view marker_bytes = "\u2581";

// A length-delimited field of a protocol buffer. The numbers in this file are those of
// `sentencepiece_model.proto`.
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

}  // namespace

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
        for (const char c : pieces[id]) text += c == ' ' ? marker_bytes : std::string_view(&c, 1);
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

// A later field of a protocol buffer overrides an earlier one.
std::string without_normalization(std::string_view model) {
    enum { normalizer_spec = 3 };
    enum {
        charsmap = 2,
        add_dummy_prefix = 3,
        remove_extra_whitespaces = 4,
        escape_whitespaces = 5
    };
    const std::string spec = field(charsmap, "") + small_field(add_dummy_prefix, false) +
                             small_field(remove_extra_whitespaces, false) +
                             small_field(escape_whitespaces, false);
    return std::string(model) + field(normalizer_spec, spec);
}

void load_sentencepiece(sentencepiece::SentencePieceProcessor& processor, std::string_view model) {
    const auto status = processor.LoadFromSerializedProto(model);
    if (!status.ok()) bad_file("the file's tokenizer is damaged: ", status.message());
}

std::vector<std::string> unknown_pieces(const sentencepiece::SentencePieceProcessor& processor,
                                        std::string_view text) {
    std::vector<std::string> parts = processor.EncodeAsPieces(text);
    const auto is_known = [&](const std::string& piece) {
        return processor.PieceToId(piece) != processor.unk_id();
    };
    parts.erase(std::remove_if(parts.begin(), parts.end(), is_known), parts.end());
    return parts;
}

bool starts_with_word_marker(std::string_view piece) {
    return piece.substr(0, 1) == " " || piece.substr(0, marker_bytes.size()) == marker_bytes;
}

}  // namespace unity
