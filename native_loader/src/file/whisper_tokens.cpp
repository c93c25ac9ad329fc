// `formats/whisper_vocabulary.py` and `protocol_for` in `formats/architectures/whisper.py` work out
// the same, from the same table.
#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/byte_spelling.h"
#include "file/pieces.h"
#include "file/table.h"
#include "file/whisper.h"

namespace unity {
namespace {

constexpr const char* whisper_table =
#include "whisper.inc"
    ;

constexpr int64_t english_size = 51864, v3_size = 51866;
constexpr int num_times = 1501;

// Returns the words of the table's rows of one kind.
std::vector<std::string> listed_words(std::string_view kind) {
    std::vector<std::string> words;
    for (const TableRow& row : table_rows(whisper_table)) {
        if (row[0] == kind) words.insert(words.end(), row.begin() + 1, row.end());
    }
    return words;
}

// The file has no name, so of two published models with its shape, the first stands for it.
std::string published_heads(const WhisperConfig& c) {
    const TableRow shape = {c.vocab_size == english_size ? "en" : "all",
                            std::to_string(c.num_mel_bins), std::to_string(c.decoder.depth),
                            std::to_string(c.decoder.num_heads)};
    for (const TableRow& row : table_rows(whisper_table)) {
        if (row[0] != "heads" || !std::equal(shape.begin(), shape.end(), row.begin() + 2)) continue;
        std::string lines;
        for (size_t i = 2 + shape.size(); i < row.size(); ++i) extend(lines, '\n', row[i]);
        std::replace(lines.begin(), lines.end(), ':', '\t');
        return lines;
    }
    return "";
}

class WhisperTokens {
  public:
    WhisperTokens(const WhisperConfig& config, const std::vector<std::string_view>& text)
        : c_(config), text_(text), languages_(listed_words("languages")) {
        for (size_t id = 0; id < text.size(); ++id) {
            ranks_[text[id]] = id;
            pieces_.push_back(spell(text[id]));
        }
        const bool is_v3 = c_.vocab_size == v3_size;
        languages_.resize(is_v3 ? 100 : 99);
        end_ = add("endoftext");
        start_ = add("startoftranscript");
        for (const std::string& code : languages_) add(code);
        translate_ = add("translate");
        transcribe_ = add("transcribe");
        add("startoflm");
        context_ = add("startofprev");
        no_speech_ = add(is_v3 ? "nospeech" : "nocaptions");
        no_times_ = add("notimestamps");
        for (int hundredths = 0; hundredths < 2 * num_times; hundredths += 2) {
            add(concat(hundredths / 100, ".", hundredths / 10 % 10, hundredths % 10));
        }
    }

    void store_vocabulary(ModelFile& file) const {
        std::string types(text_.size(), normal_token);
        types.resize(pieces_.size(), control_token);
        set_pieces(file, pieces_);
        file.vocabulary.types = file.hold(std::move(types));
        file.vocabulary.merges = file.hold(merges());
    }

    void store_protocol(ModelFile& file) const {
        const auto set = [&](const char* key, std::string value) {
            file.metadata.set(concat("unity.protocol.", key), std::move(value));
        };
        set("role", "sequence_to_sequence");
        set("source", "text");
        set("ends", concat(end_));
        set("never_written", bans());
        set("never_first", ranks_.count(" ") ? concat(ranks_.at(" "), " ", end_) : concat(end_));
        set("alignment_heads", published_heads(c_));
        const std::string markers = concat("context\t", context_, "\nno_speech\t", no_speech_);
        if (c_.vocab_size == english_size) {
            set("target", concat(start_, " ", no_times_));
            set("markers", markers);
            set("languages", "en\t");
            set("directions", "en\ten\t");
            return;
        }
        set("target", concat(start_, " from task ", no_times_));
        set("markers", concat(markers, "\ntranscribe\t", transcribe_, "\ntranslate\t", translate_));
        std::string languages, transcribing;
        for (size_t i = 0; i < languages_.size(); ++i) {
            extend(languages, '\n', concat(languages_[i], '\t', start_ + 1 + i));
            extend(transcribing, '\n', concat(languages_[i], '\t', languages_[i], '\t'));
        }
        set("languages", languages);
        // Turbo and the distilled models, whose decoders were cut short, learned only to
        // transcribe.
        set("directions", c_.decoder.depth < c_.encoder.depth ? transcribing : "\ten\t");
    }

  private:
    size_t add(std::string_view name) {
        pieces_.push_back(concat("<|", name, "|>"));
        return pieces_.size() - 1;
    }

    // Ids are ranks, as in tiktoken: any two tokens that spell a third are joined in its turn.
    std::string merges() const {
        std::string lines;
        for (const std::string_view token : text_) {
            for (size_t cut = 1; cut < token.size(); ++cut) {
                const auto left = ranks_.find(token.substr(0, cut));
                if (left == ranks_.end()) continue;
                const auto right = ranks_.find(token.substr(cut));
                if (right == ranks_.end()) continue;
                extend(lines, '\n', pieces_[left->second] + " " + pieces_[right->second]);
            }
        }
        return lines;
    }

    std::string bans() const {
        std::set<size_t> banned = {start_};
        for (size_t id = translate_; id < no_times_; ++id) banned.insert(id);
        const auto ban = [&](std::string_view text) {
            const auto found = ranks_.find(text);
            if (found != ranks_.end()) banned.insert(found->second);
        };
        for (const std::string& word : listed_words("bans_after_space")) ban(" " + word);
        for (const char* space : {"", " "}) {
            for (const std::string& word : listed_words("bans")) ban(space + word);
            for (const std::string& word : listed_words("bans_start")) {
                std::string start = space + word;
                while (start.size() > 1 && !ranks_.count(start)) start.pop_back();
                ban(start);
            }
        }
        std::string list;
        for (const size_t id : banned) extend(list, ' ', concat(id));
        return list;
    }

    const WhisperConfig& c_;
    const std::vector<std::string_view>& text_;
    std::vector<std::string> languages_, pieces_;
    std::unordered_map<std::string_view, size_t> ranks_;
    size_t end_, start_, translate_, transcribe_, context_, no_speech_, no_times_;
};

}  // namespace

size_t count_text_tokens(int64_t vocab_size) {
    if (vocab_size < english_size || vocab_size > v3_size) {
        bad_file(
            "the file is damaged or not supported: with ", vocab_size,
            " tokens, it does not say which are the special ones; convert its source to .gguf");
    }
    return vocab_size == english_size ? 50256 : 50257;
}

void add_whisper_tokens(const WhisperConfig& config, const std::vector<std::string_view>& tokens,
                        ModelFile& file) {
    const WhisperTokens all(config, tokens);
    all.store_vocabulary(file);
    all.store_protocol(file);
}

}  // namespace unity
