// GPT-2's byte-level BPE or, without merges, the longest match of ggml's examples.
#include <array>
#include <optional>

#include "base/byte_spelling.h"
#include "text/merges.h"
#include "text/pipeline.h"
#include "text/prefixes.h"

namespace unity {
namespace {

// The length of the word that starts `text`. Tokens never cross words. Under `is_ascii`, no other
// character is a letter, a number or a space.
size_t word_length(std::u32string_view text, bool is_ascii) {
    for (const std::u32string_view ending : {U"'s", U"'t", U"'re", U"'ve", U"'m", U"'ll", U"'d"}) {
        if (text.substr(0, ending.size()) == ending) return ending.size();
    }
    enum Class { space, letter, number, other };
    const auto class_of = [&](char32_t c) {
        if (is_ascii && c > 0x7f) return other;
        return is_space(c) ? space : is_letter(c) ? letter : is_number(c) ? number : other;
    };
    size_t end = text.size() > 1 && text[0] == ' ' ? 1 : 0;
    const Class kind = class_of(text[end]);
    while (end < text.size() && class_of(text[end]) == kind) ++end;
    // A run of spaces leaves its last one for the next word.
    return kind == space && end > 1 && end < text.size() ? end - 1 : end;
}

[[noreturn]] void lacks_byte(unsigned char byte) {
    bad_input("the text has the byte ", +byte, ", for which the vocabulary has no token");
}

class BytePairTokenizer : public Tokenizer {
  public:
    explicit BytePairTokenizer(const StoredVocabulary& vocabulary)
        : Tokenizer(vocabulary),
          pipeline_(vocabulary.pipeline, pieces().size()),
          is_text_(pieces().size()) {
        if (!vocabulary.types.empty() && vocabulary.types.size() != pieces().size()) {
            damaged("its tokens and their types differ in number");
        }
        if (vocabulary.merges.empty()) {
            index_words(vocabulary.types);
        } else {
            read_merges(vocabulary.merges);
        }
        if (vocabulary.pipeline.empty()) {
            infer_pipeline(vocabulary.types);
        } else {
            for (size_t id = 0; id < pieces().size(); ++id) is_text_[id] = !pipeline_.is_silent(id);
        }
    }

    Tokens encode(std::string_view text) const override { return encode(text, false); }
    Tokens encode_with_special(std::string_view text) const override { return encode(text, true); }

    std::string bytes_of(int32_t token) const override {
        if (padded_token_ && size_t(token) + 1 == pieces().size()) token = *padded_token_;
        if (!is_text_[token]) return "";
        const AddedToken* added = pipeline_.added(token);
        return added && added->was_respelled ? to_utf8(added->content) : unspell(pieces()[token]);
    }

    std::string decode(const Tokens& tokens) const override {
        std::string text;
        for (const int32_t token : tokens) text += bytes_of(token);
        return repair_utf8(text);
    }

    bool is_text(int32_t token) const override { return is_text_[token]; }

    bool starts_word(int32_t token) const override {
        return pieces()[token].substr(0, 2) == "\u0120";
    }

    std::optional<int32_t> start_token() const override { return pipeline_.start_token; }

  private:
    void read_merges(std::string_view lines) {
        merges_.emplace(pieces(), lines);
        for (size_t byte = 0; byte < 256; ++byte) {
            byte_tokens_[byte] = merges_->id_of(spell(std::string(1, byte)));
        }
    }

    // ggml's example pads its vocabulary with copies of the last token, and finds the last copy.
    void index_words(std::string_view types) {
        size_t original = 0;
        for (size_t id = 0; id < types.size(); ++id) {
            if (types[id] != unused_token) original = id;
            if (original != id) padded_token_ = original;
            const bool has_later_copy = id + 1 < types.size() && types[id + 1] == unused_token;
            if (!has_later_copy && is_text_type(types[original])) {
                words_.add(unspell(pieces()[original]), id);
            }
        }
    }

    // For a file that has no pipeline. Without types, a token that no text can make is special.
    void infer_pipeline(std::string_view types) {
        if (types.empty()) {
            for (const int32_t token : merges_->tokens_in_use()) is_text_[token] = true;
            for (const int32_t token : byte_tokens_) {
                if (token >= 0) is_text_[token] = true;
            }
        }
        for (size_t id = 0; id < types.size(); ++id) {
            is_text_[id] = is_text_type(types[id]);
            if (types[id] != added_token && types[id] != control_token) continue;
            AddedToken token{int32_t(id), to_code_points(repair_utf8(unspell(pieces()[id])))};
            token.is_special = token.is_control = types[id] == control_token;
            pipeline_.add(std::move(token));
        }
    }

    static bool is_text_type(char type) { return type == normal_token || type == added_token; }

    Tokens encode(std::string_view text, bool finds_control_tokens) const {
        Tokens tokens;
        for (Stretch& stretch : pipeline_.split(text, finds_control_tokens)) {
            if (stretch.token) {
                tokens.push_back(*stretch.token);
                continue;
            }
            if (pipeline_.leading_space == LeadingSpace::always && stretch.text[0] != ' ') {
                stretch.text.insert(0, 1, ' ');
            }
            for (std::u32string_view rest = stretch.text; !rest.empty();) {
                const size_t length = word_length(rest, !merges_);
                const std::string word = to_utf8(rest.substr(0, length));
                const Tokens own = merges_ ? merge(word) : match_longest(word);
                tokens.insert(tokens.end(), own.begin(), own.end());
                rest.remove_prefix(length);
            }
        }
        return tokens;
    }

    Tokens merge(std::string_view word) const {
        Tokens bytes;
        for (const unsigned char byte : word) {
            if (byte_tokens_[byte] < 0) lacks_byte(byte);
            bytes.push_back(byte_tokens_[byte]);
        }
        return merges_->apply(bytes);
    }

    Tokens match_longest(std::string_view word) const {
        Tokens tokens;
        while (!word.empty()) {
            const auto [token, length] = words_.match(word);
            if (!token) lacks_byte(word[0]);
            tokens.push_back(*token);
            word.remove_prefix(length);
        }
        return tokens;
    }

    Pipeline pipeline_;
    std::vector<bool> is_text_;
    std::optional<Merges> merges_;
    std::array<int32_t, 256> byte_tokens_;  // -1 for a byte that has none.
    Prefixes<char, int32_t> words_;         // Used in place of merges, if there are none.
    std::optional<int32_t> padded_token_;
};

}  // namespace

std::unique_ptr<Tokenizer> open_byte_pairs(const StoredVocabulary& vocabulary) {
    return std::make_unique<BytePairTokenizer>(vocabulary);
}

}  // namespace unity
