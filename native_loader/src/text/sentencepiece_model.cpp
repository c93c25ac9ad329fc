#include "text/sentencepiece_model.h"

#include <normalization_rule.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "base/unicode.h"
#include "file/pieces.h"

namespace unity {
namespace {

// As in `formats/sentencepiece_model.py`.
constexpr std::string_view placeholder_start = "<piece ";
constexpr size_t max_piece_characters = 1000;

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
        damaged("the vocabulary and its scores differ in length");
    }
    Cursor cursor(stored);
    std::vector<float> scores;
    for (size_t id = 0; id < count; ++id) {
        scores.push_back(stored.empty() ? -static_cast<float>(id) : cursor.read<float>("a score"));
    }
    return scores;
}

bool is_control(std::string_view piece) {
    return !meta_language_of(piece).empty() || piece == "<pad>" || piece == "<s>" ||
           piece == "</s>" || (piece.substr(0, 1) == "<" && ends_with(piece, "_DATA>"));
}

bool can_hold(std::string_view piece) {
    const auto starts_character = [](char c) { return (c & 0xc0) != 0x80; };
    const size_t length = std::count_if(piece.begin(), piece.end(), starts_character);
    return length > 0 && length <= max_piece_characters && piece.find(' ') == piece.npos &&
           repair_utf8(piece) == piece;
}

// Returns the fields of the pieces, and that of byte fallback, which a piece for each byte implies.
// Of equal normal pieces, a text gets the last, as in `tokenizers`.
std::string encoded_pieces(const std::vector<std::string_view>& pieces,
                           const std::vector<float>& scores, std::string types) {
    std::unordered_map<std::string_view, size_t> ids(pieces.size());
    std::vector<bool> is_shadowed(pieces.size());
    for (size_t id = 0; id < pieces.size(); ++id) {
        size_t& chosen = ids.try_emplace(pieces[id], id).first->second;
        if (chosen == id) continue;
        const bool replaces = types[chosen] == normal_token && types[id] == normal_token;
        is_shadowed[replaces ? std::exchange(chosen, id) : id] = true;
    }
    bool has_bytes = true;
    for (int byte = 0; byte < 256; ++byte) has_bytes = has_bytes && ids.count(byte_piece(byte));
    for (int byte = 0; byte < 256 && has_bytes; ++byte)
        types[ids.at(byte_piece(byte))] = byte_token;

    std::string model;
    for (size_t id = 0; id < pieces.size(); ++id) {
        if (!is_shadowed[id] && can_hold(pieces[id])) {
            model += encoded_piece(pieces[id], scores[id], types[id]);
        } else {
            model += encoded_piece(concat(placeholder_start, id, ">"), scores[id], types[id]);
        }
    }
    return model + field(trainer_field, small_field(byte_fallback_field, has_bytes));
}

// Meta's files have only pieces and scores, and so get SentencePiece's default normalisation.
std::string from_scores(const std::vector<std::string_view>& pieces,
                        const std::vector<float>& scores) {
    std::vector<std::string> marked(pieces.size());
    std::string types;
    bool are_ranks = true;  // A unigram model's scores are log-probabilities.
    for (size_t id = 0; id < pieces.size(); ++id) {
        const std::string& text = marked[id] = with_word_markers(pieces[id]);
        are_ranks = are_ranks && scores[id] == std::floor(scores[id]);
        types += text == "<unk>" ? unknown_token : is_control(text) ? control_token : normal_token;
    }
    const std::string model = encoded_pieces({marked.begin(), marked.end()}, scores, types);
    const std::string_view nmt_nfkc(sentencepiece::kNormalizationRules_blob[1].data,
                                    sentencepiece::kNormalizationRules_blob[1].size);
    return model +
           field(trainer_field,
                 small_field(model_type_field, are_ranks ? bpe_type : unigram_type)) +
           field(normalizer_field, field(charsmap_field, nmt_nfkc));
}

std::string from_unigram(const std::vector<std::string_view>& pieces,
                         const std::vector<float>& scores, std::string types,
                         const UnigramSettings& settings) {
    if (types.size() != pieces.size()) damaged("its tokens and their types differ in number");
    // A spare row must decode to nothing.
    std::replace(types.begin(), types.end(), char{unused_token}, char{control_token});
    const std::string model = encoded_pieces(pieces, scores, std::move(types));
    const std::string trainer = small_field(model_type_field, unigram_type);
    const std::string normalizer = field(charsmap_field, settings.character_map) +
                                   small_field(dummy_prefix_field, settings.adds_leading_space) +
                                   small_field(extra_spaces_field, settings.removes_extra_spaces);
    return model + field(trainer_field, trainer) + field(normalizer_field, normalizer);
}

std::string sentencepiece_model(const StoredVocabulary& vocabulary) {
    if (!vocabulary.sentencepiece.empty()) return std::string(vocabulary.sentencepiece);
    const std::vector<std::string_view> pieces = pieces_of(vocabulary);
    const std::vector<float> scores = read_scores(vocabulary.scores, pieces.size());
    if (!vocabulary.unigram) return from_scores(pieces, scores);
    return from_unigram(pieces, scores, std::string(vocabulary.types), *vocabulary.unigram);
}

}  // namespace

PieceTokenizer::PieceTokenizer(const StoredVocabulary& vocabulary, bool normalizes)
    : Tokenizer(vocabulary) {
    std::string model = sentencepiece_model(vocabulary);
    if (!normalizes) {
        // A later field of a protocol buffer overrides an earlier one.
        const std::string normalizer =
            field(charsmap_field, "") + small_field(dummy_prefix_field, false) +
            small_field(extra_spaces_field, false) + small_field(escape_spaces_field, false);
        model += field(normalizer_field, normalizer);
    }
    const auto status = processor_.LoadFromSerializedProto(model);
    if (!status.ok()) bad_file("the file's tokenizer is damaged: ", status.message());
    offset_ = unk_ - processor_.unk_id();
}

bool PieceTokenizer::is_placeholder(int id) const {
    return processor_.IdToPiece(id).rfind(placeholder_start, 0) == 0 && !processor_.IsControl(id);
}

std::string byte_piece(uint8_t byte) {
    constexpr const char* digits = "0123456789ABCDEF";
    return {'<', '0', 'x', digits[byte / 16], digits[byte % 16], '>'};
}

std::optional<char> PieceTokenizer::fallback_byte(int32_t token) const {
    const int id = token - offset_;
    if (id < 0 || id >= processor_.GetPieceSize() || !processor_.IsByte(id)) return std::nullopt;
    const char* digits = processor_.IdToPiece(id).data() + 3;  // Loading checked that it is <0xHH>.
    int byte = 0;
    std::from_chars(digits, digits + 2, byte, 16);
    return static_cast<char>(byte);
}

bool PieceTokenizer::starts_word(int32_t token) const {
    const std::string_view piece = pieces()[token];
    return piece.substr(0, 1) == " " || piece.substr(0, marker_bytes.size()) == marker_bytes;
}

std::string with_word_markers(std::string_view piece) {
    std::string text;
    for (const char c : piece) text += c == ' ' ? marker_bytes : std::string_view(&c, 1);
    return text;
}

}  // namespace unity
