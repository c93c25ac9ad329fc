// A SentencePiece vocabulary, as `tokenizers` runs it: the file's pipeline prepares the words.
#include <algorithm>
#include <optional>
#include <utility>

#include "base/unicode.h"
#include "text/merges.h"
#include "text/pipeline.h"
#include "text/sentencepiece_model.h"

namespace unity {
namespace {

// Each word starts at a character that `starts_word` accepts, and runs up to the next.
template <class Visit>
void for_each_word(std::u32string_view text, bool (*starts_word)(char32_t), const Visit& visit) {
    while (!text.empty()) {
        const size_t length =
            std::find_if(text.begin() + 1, text.end(), starts_word) - text.begin();
        visit(text.substr(0, length));
        text.remove_prefix(length);
    }
}

// The parts of a stretch that whitespace separates, without that whitespace.
std::vector<Stretch> split_at_whitespace(const Stretch& whole) {
    std::vector<Stretch> parts;
    for_each_word(whole.text, is_space, [&](std::u32string_view word) {
        if (is_space(word[0])) word.remove_prefix(1);
        const bool is_first = whole.is_first && word.data() == whole.text.data();
        if (!word.empty()) parts.push_back({std::nullopt, std::u32string(word), is_first});
    });
    return parts;
}

// The text of a run of tokens of byte fallback. As in SentencePiece, each byte that is no part of a
// character becomes U+FFFD. So does NUL.
std::string text_of_bytes(std::string_view bytes) {
    std::string text;
    while (!bytes.empty()) {
        const auto lead = static_cast<unsigned char>(bytes[0]);
        const std::string_view character = bytes.substr(0, lead < 0xc0   ? 1
                                                           : lead < 0xe0 ? 2
                                                           : lead < 0xf0 ? 3
                                                                         : 4);
        const bool is_valid = repair_utf8(character) == character;
        text += is_valid ? character : "\ufffd";
        bytes.remove_prefix(is_valid ? character.size() : 1);
    }
    return text;
}

class MetaspaceTokenizer : public PieceTokenizer {
  public:
    explicit MetaspaceTokenizer(const StoredVocabulary& vocabulary)
        : PieceTokenizer(vocabulary, false), pipeline_(vocabulary.pipeline, pieces().size()) {
        if (offset_ != 0 || size_t(processor_.GetPieceSize()) != pieces().size()) {
            bad_file("the file's tokenizer does not match its vocabulary");
        }
        if (vocabulary.merges.empty()) return;
        std::vector<std::string_view> own_pieces;
        for (size_t id = 0; id < pieces().size(); ++id) {
            own_pieces.push_back(processor_.IdToPiece(id));
        }
        merges_.emplace(own_pieces, vocabulary.merges);
        has_byte_fallback_ = processor_.IsByte(processor_.PieceToId(byte_piece(0)));
    }

    Tokens encode(std::string_view text) const override {
        Tokens tokens;
        for (const Stretch& stretch : pipeline_.split(text, false)) {
            if (stretch.token) tokens.push_back(*stretch.token);
            for (const std::u32string& word : words_of(stretch)) {
                const Tokens own = merges_ ? merge(word) : processor_.EncodeAsIds(to_utf8(word));
                tokens.insert(tokens.end(), own.begin(), own.end());
            }
        }
        return tokens;
    }

    std::string decode(const Tokens& tokens) const override {
        std::string text, bytes;
        bool drops_spaces = !pipeline_.decodes_leading_space;  // Only the first token's.
        for (const int32_t token : tokens) {
            if (const auto byte = fallback_byte(token)) {
                bytes += *byte;
                drops_spaces = false;
                continue;
            }
            text += text_of_bytes(std::exchange(bytes, {}));
            if (pipeline_.is_silent(token)) continue;
            for (const char32_t& c : to_code_points(repair_utf8(piece_of(token)))) {
                if (c != word_marker) text += to_utf8({&c, 1});
                if (c == word_marker && !drops_spaces) text += ' ';
            }
            drops_spaces = false;
        }
        return text + text_of_bytes(bytes);
    }

    std::vector<std::string> unknown_parts(std::string_view text) const override {
        std::vector<std::string> parts;
        for (const Stretch& stretch : pipeline_.split(text, false)) {
            for (const std::u32string& word : words_of(stretch)) {
                const std::vector<std::string> own = unknown_in(word);
                parts.insert(parts.end(), own.begin(), own.end());
            }
        }
        return parts;
    }

  private:
    std::string piece_of(int32_t token) const {
        if (const AddedToken* added = pipeline_.added(token)) return to_utf8(added->content);
        return is_placeholder(token) ? std::string(pieces()[token]) : processor_.IdToPiece(token);
    }

    std::vector<std::string> unknown_in(std::u32string_view word) const {
        std::vector<std::string> parts;
        if (merges_) {
            characters_of(word, parts);
            return parts;
        }
        const auto whole = processor_.EncodeAsImmutableProto(to_utf8(word));
        for (const auto& part : whole.pieces()) {
            if (int32_t(part.id()) == unk_) parts.push_back(part.piece());
        }
        return parts;
    }

    std::vector<std::u32string> words_of(const Stretch& stretch) const {
        std::vector<std::u32string> words;
        const std::vector<Stretch> parts =
            pipeline_.splits_at_whitespace ? split_at_whitespace(stretch) : std::vector{stretch};
        for (const Stretch& part : parts) {
            if (part.text.empty()) continue;
            const std::u32string marked = with_word_markers(part);
            if (!pipeline_.splits_at_word_markers) {
                words.push_back(marked);
                continue;
            }
            for_each_word(marked, is_word_marker,
                          [&](std::u32string_view word) { words.emplace_back(word); });
        }
        return words;
    }

    std::u32string with_word_markers(const Stretch& part) const {
        std::u32string text = part.text;
        std::replace(text.begin(), text.end(), U' ', word_marker);
        const bool wants_marker = pipeline_.leading_space == LeadingSpace::always ||
                                  (pipeline_.leading_space == LeadingSpace::first && part.is_first);
        return wants_marker && text[0] != word_marker ? word_marker + text : text;
    }

    // For merges that SentencePiece's scores cannot express.
    Tokens merge(std::u32string_view word) const {
        std::vector<std::string> unknown;
        return merges_->apply(characters_of(word, unknown));
    }

    // Returns the tokens that merges start from, and adds the text of each `<unk>` to `unknown`.
    Tokens characters_of(std::u32string_view word, std::vector<std::string>& unknown) const {
        Tokens tokens;
        for (const char32_t& c : word) {
            const std::string character = to_utf8({&c, 1});
            if (const int32_t id = merges_->id_of(character); id >= 0) {
                tokens.push_back(id);
            } else if (has_byte_fallback_) {
                for (const char byte : character)
                    tokens.push_back(merges_->id_of(byte_piece(byte)));
            } else if (!tokens.empty() && tokens.back() == unk_ && !unknown.empty()) {
                unknown.back() += character;
            } else {
                tokens.push_back(unk_);
                unknown.push_back(character);
            }
        }
        return tokens;
    }

    Pipeline pipeline_;
    std::optional<Merges> merges_;
    bool has_byte_fallback_ = false;
};

}  // namespace

std::unique_ptr<Tokenizer> open_metaspace(const StoredVocabulary& vocabulary) {
    return std::make_unique<MetaspaceTokenizer>(vocabulary);
}

}  // namespace unity
