// A SentencePiece vocabulary, as `tokenizers` runs it: the file's pipeline prepares the words.
#include <algorithm>
#include <optional>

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

class MetaspaceTokenizer : public Tokenizer {
  public:
    explicit MetaspaceTokenizer(const StoredVocabulary& vocabulary)
        : Tokenizer(vocabulary),
          pipeline_(vocabulary.pipeline, pieces().size()),
          unk_(find("<unk>")) {
        load_sentencepiece(processor_, without_normalization(sentencepiece_model(vocabulary)));
        if (unk_ != processor_.unk_id() || size_t(processor_.GetPieceSize()) != pieces().size()) {
            bad_file("the file's tokenizer does not match its vocabulary");
        }
        if (vocabulary.merges.empty()) return;
        std::vector<std::string_view> own_pieces;
        for (size_t id = 0; id < pieces().size(); ++id) {
            own_pieces.push_back(processor_.IdToPiece(id));
        }
        merges_.emplace(own_pieces, vocabulary.merges);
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
        std::u32string text;
        bool drops_spaces = !pipeline_.decodes_leading_space;  // Only the first token's.
        for (const int32_t token : tokens) {
            if (pipeline_.is_silent(token)) continue;
            const AddedToken* added = pipeline_.added(token);
            const std::u32string piece =
                added ? added->content : to_code_points(repair_utf8(processor_.IdToPiece(token)));
            for (const char32_t c : piece) {
                if (c != word_marker) text += c;
                if (c == word_marker && !drops_spaces) text += ' ';
            }
            drops_spaces = false;
        }
        return to_utf8(text);
    }

    bool starts_word(int32_t token) const override {
        return starts_with_word_marker(pieces()[token]);
    }

    std::vector<std::string> unknown_parts(std::string_view text) const override {
        std::vector<std::string> parts;
        for (const Stretch& stretch : pipeline_.split(text, false)) {
            for (const std::u32string& word : words_of(stretch)) {
                const std::vector<std::string> own = unknown_pieces(processor_, to_utf8(word));
                parts.insert(parts.end(), own.begin(), own.end());
            }
        }
        return parts;
    }

  private:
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
        Tokens characters;
        for (const char32_t& c : word) {
            const int32_t id = merges_->id_of(to_utf8({&c, 1}));
            const bool extends_unknown = id < 0 && !characters.empty() && characters.back() == unk_;
            if (!extends_unknown) characters.push_back(id < 0 ? unk_ : id);
        }
        return merges_->apply(characters);
    }

    Pipeline pipeline_;
    int32_t unk_;
    sentencepiece::SentencePieceProcessor processor_;
    std::optional<Merges> merges_;
};

}  // namespace

std::unique_ptr<Tokenizer> open_metaspace(const StoredVocabulary& vocabulary) {
    return std::make_unique<MetaspaceTokenizer>(vocabulary);
}

}  // namespace unity
