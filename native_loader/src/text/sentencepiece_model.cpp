#include "text/sentencepiece_model.h"

#include <normalization_rule.h>

#include <algorithm>
#include <cmath>

#include "text/tokenizer.h"

namespace unity {
namespace {

constexpr std::string_view marker_bytes = "\u2581";

// The numbers of fields in `sentencepiece_model.proto`.
enum ModelField { piece_field = 1, trainer_field = 2, normalizer_field = 3 };
enum PieceField { text_field = 1, score_field = 2, type_field = 3 };
enum TrainerField { model_type_field = 3, byte_fallback_field = 35 };
enum NormalizerField {
    charsmap_field = 2,
    dummy_prefix_field = 3,
    extra_spaces_field = 4,
    escape_spaces_field = 5
};
enum ModelType : char { unigram_type = 1, bpe_type = 2 };

std::string varint(size_t number) {
    std::string encoded;
    for (; number >= 0x80; number >>= 7) encoded += static_cast<char>(number | 0x80);
    return encoded += static_cast<char>(number);
}

// A field of a protocol buffer.
std::string field(int number, std::string_view bytes) {
    return (varint(number << 3 | 2) + varint(bytes.size())).append(bytes);
}

std::string small_field(int number, char value) {
    return varint(number << 3) + value;
}

std::string float_field(int number, float value) {
    return varint(number << 3 | 5).append(reinterpret_cast<const char*>(&value), sizeof(value));
}

std::string encoded_piece(std::string_view text, float score, char type) {
    return field(piece_field, field(text_field, text) + float_field(score_field, score) +
                                  small_field(type_field, type));
}

std::vector<float> read_scores(std::string_view stored, size_t count) {
    if (!stored.empty() && stored.size() != count * sizeof(float)) {
        bad_file("the file is damaged: the vocabulary and its scores differ in length");
    }
    Cursor cursor(stored);
    std::vector<float> scores;
    for (size_t id = 0; id < count; ++id) {
        scores.push_back(stored.empty() ? -static_cast<float>(id) : cursor.read<float>("a score"));
    }
    return scores;
}

bool is_control(std::string_view piece) {
    return !language_of(piece).empty() || piece == "<pad>" || piece == "<s>" || piece == "</s>" ||
           (piece[0] == '<' && ends_with(piece, "_DATA>"));
}

// Meta's files have only pieces and scores, and so get SentencePiece's default normalisation.
std::string from_scores(const std::vector<std::string_view>& pieces,
                        const std::vector<float>& scores) {
    std::string model;
    bool are_ranks = true;  // A unigram model's scores are log-probabilities.
    for (size_t id = 0; id < pieces.size(); ++id) {
        if (pieces[id].empty()) bad_file("the file is damaged: token ", id, " is empty");
        std::string text;
        for (const char c : pieces[id]) text += c == ' ' ? marker_bytes : std::string_view(&c, 1);
        are_ranks = are_ranks && scores[id] == std::floor(scores[id]);
        const char type = text == "<unk>"    ? unknown_token
                          : is_control(text) ? control_token
                                             : normal_token;
        model += encoded_piece(text, scores[id], type);
    }
    const std::string_view nmt_nfkc(sentencepiece::kNormalizationRules_blob[1].data,
                                    sentencepiece::kNormalizationRules_blob[1].size);
    return model +
           field(trainer_field,
                 small_field(model_type_field, are_ranks ? bpe_type : unigram_type)) +
           field(normalizer_field, field(charsmap_field, nmt_nfkc));
}

std::string from_unigram(const std::vector<std::string_view>& pieces,
                         const std::vector<float>& scores, std::string_view types,
                         const UnigramSettings& settings) {
    if (types.size() != pieces.size()) bad_file("the file is damaged: one of its tokens has a NUL");
    std::string model;
    for (size_t id = 0; id < pieces.size(); ++id) {
        // A spare row must decode to nothing.
        model += encoded_piece(pieces[id], scores[id],
                               types[id] == unused_token ? char{control_token} : types[id]);
    }
    const bool has_bytes = types.find(byte_token) != std::string_view::npos;
    const std::string trainer =
        small_field(model_type_field, unigram_type) + small_field(byte_fallback_field, has_bytes);
    const std::string normalizer = field(charsmap_field, settings.character_map) +
                                   small_field(dummy_prefix_field, settings.adds_leading_space) +
                                   small_field(extra_spaces_field, settings.removes_extra_spaces);
    return model + field(trainer_field, trainer) + field(normalizer_field, normalizer);
}

}  // namespace

std::string sentencepiece_model(const StoredVocabulary& vocabulary) {
    if (!vocabulary.sentencepiece.empty()) return std::string(vocabulary.sentencepiece);
    const std::vector<std::string_view> pieces = split(vocabulary.pieces, '\0');
    const std::vector<float> scores = read_scores(vocabulary.scores, pieces.size());
    if (!vocabulary.unigram) return from_scores(pieces, scores);
    return from_unigram(pieces, scores, vocabulary.types, *vocabulary.unigram);
}

// A later field of a protocol buffer overrides an earlier one.
std::string without_normalization(std::string model) {
    const std::string normalizer =
        field(charsmap_field, "") + small_field(dummy_prefix_field, false) +
        small_field(extra_spaces_field, false) + small_field(escape_spaces_field, false);
    return model += field(normalizer_field, normalizer);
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
