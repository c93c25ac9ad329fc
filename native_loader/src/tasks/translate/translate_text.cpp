// Text to text: splits inputs into sentences, translates them in batches, and rejoins them.
#include <algorithm>
#include <set>

#include "base/unicode.h"
#include "search/loops.h"
#include "tasks/translate/translator.h"
#include "text/sentences.h"

namespace unity {
namespace {

// These models were trained on sentences, and drop content from inputs much longer than this.
constexpr int64_t max_sentence_tokens = 256;
constexpr int64_t max_batch_tokens = 4096;
constexpr size_t max_unknown_listed = 8;

struct Respelling {
    std::u32string_view characters;
    std::u32string_view plain;
};

constexpr Respelling respellings[] = {
    {U"‘’‚‛′ʼ‹›", U"'"}, {U"“”„‟″«»", U"\""}, {U"‐‑‒–—―−", U"-"}, {U"\u00ad", U""}};

// A model's own limit on its output was not chosen by the user, who would lose the end of a long
// sentence to it. So sentences leave their translations room to grow by half.
int64_t sentence_limit(const ModelFile& file, const unity_options& options) {
    const auto* own_limit = file.generation.get<int64_t>("max_length");
    if (!own_limit || *own_limit != options.max_length || *own_limit == 0)
        return max_sentence_tokens;
    return std::clamp(*own_limit * 2 / 3, max_sentence_tokens / 2, max_sentence_tokens);
}

// A segment that goes through the model.
struct Job {
    size_t translation;
    size_t segment;
    bool is_first;  // Of its translation.
    Tokens tokens;
};

class TextTranslator {
  public:
    TextTranslator(const Network& model, const Lexicon& lexicon, Executor& executor,
                   const unity_options& options)
        : lexicon_(lexicon),
          tokenizer_(*lexicon.tokenizer),
          executor_(executor),
          options_(options),
          sentence_limit_(sentence_limit(model.file(), options)),
          frontend_(model.needed<EmbeddingFrontend>("text_encoder_frontend", "translate text")),
          encoder_(model.needed<Stack>("text_encoder", "translate text")),
          search_(model, lexicon, executor, options),
          source_(lexicon.source_language(options.src_lang)),
          target_(options.tgt_lang ? &lexicon.languages.resolve(options.tgt_lang) : nullptr) {
        if (source_ && !target_) bad_input("translating text needs a target language");
        check_range("batch_size", options.batch_size, 1, 4096);
        if (frontend_.output_dim != encoder_.input_dim ||
            encoder_.memory() != Layer::Memory::none) {
            bad_file("the file's text encoder does not fit its embedding");
        }
    }

    std::vector<Translation> translate(const std::vector<std::string_view>& texts) {
        for (const std::string_view text : texts) add(text);
        std::stable_sort(jobs_.begin(), jobs_.end(), [](const Job& a, const Job& b) {
            return a.tokens.size() > b.tokens.size();
        });
        for (size_t start = 0, count; start < jobs_.size(); start += count) {
            const size_t fits = max_batch_tokens / (jobs_[start].tokens.size() + 2);
            count =
                std::min(jobs_.size() - start, std::clamp<size_t>(fits, 1, options_.batch_size));
            run(&jobs_[start], count);
        }
        for (Translation& translation : translations_) translation.join_segments();
        return std::move(translations_);
    }

  private:
    void add(std::string_view text) {
        Translation& translation = translations_.emplace_back();
        if (target_) translation.language = target_->code;
        if (source_) translation.source_language = source_->code;
        const std::u32string characters = to_code_points(text);
        if (options_.raw) return add_job(std::string(text), tokenizer_.encode(text), "");
        if (std::all_of(characters.begin(), characters.end(), is_space)) return;
        if (!lexicon_.is_sentence_level)
            return add_job(std::string(text), tokenizer_.encode(text), "");

        if (std::none_of(characters.begin(), characters.end(), is_letter))
            return add_sentence(characters, "");

        unknown_.clear();
        if (options_.prefix) note_unknown(*lexicon_.target_tokenizer, options_.prefix);
        const char32_t* previous_end = characters.data();
        for (const std::u32string_view sentence : split_sentences(characters)) {
            const size_t num_breaks = std::count(previous_end, sentence.data(), U'\n');
            add_sentence(sentence, num_breaks ? std::string(num_breaks, '\n') : space());
            previous_end = sentence.data() + sentence.size();
        }
        std::string listed;
        for (const char32_t c : unknown_) listed += " " + to_utf8({&c, 1});
        if (!listed.empty()) {
            translation.warnings.push_back("the model does not know these characters:" + listed);
        }
    }

    std::string space() const { return !target_ || uses_spaces(target_->code) ? " " : ""; }

    void add_sentence(std::u32string_view sentence, std::string separator) {
        std::string text = to_utf8(sentence);
        if (std::none_of(sentence.begin(), sentence.end(), is_letter)) {
            const Hypothesis unchanged{{}, {}, 0, UNITY_STOP_NO_INPUT};
            add_segment(text, std::move(separator)).outputs.push_back({unchanged, text, {}});
            return;
        }
        const Tokens tokens = encode_with_respelling(sentence);
        const int64_t limit = std::clamp<int64_t>(frontend_.max_seq_len / 2, 1, sentence_limit_);
        if (static_cast<int64_t>(tokens.size()) <= limit) return add_job(text, tokens, separator);
        for (auto start = tokens.begin(); start != tokens.end(); separator = space()) {
            const Tokens part(
                start, tokens.end() - start <= limit ? tokens.end() : best_cut(start, limit));
            start += part.size();
            add_job(tokenizer_.decode(part), part, separator);
        }
    }

    // In the second half of `limit` tokens: after a clause if possible, or else between words.
    Tokens::const_iterator best_cut(Tokens::const_iterator start, int64_t limit) const {
        int64_t word_start = 0;
        for (int64_t i = limit; i > limit / 2; --i) {
            const std::string_view before = tokenizer_.pieces()[start[i - 1]];
            if (!tokenizer_.starts_word(start[i])) continue;
            if (before.find_first_of(".,;:") != std::string_view::npos) return start + i;
            word_start = std::max(word_start, i);
        }
        return start + (word_start ? word_start : limit);
    }

    Tokens encode_with_respelling(std::u32string_view sentence) {
        Tokens tokens = tokenizer_.encode(to_utf8(sentence));
        if (!std::count(tokens.begin(), tokens.end(), lexicon_.source_special.unk)) return tokens;
        std::u32string respelled;
        for (const char32_t& c : sentence) {
            std::u32string_view spelling(&c, 1);
            for (const auto& [characters, plain] : respellings) {
                if (is_one_of(c, characters) &&
                    !tokenizer_.unknown_parts(to_utf8(spelling)).empty()) {
                    spelling = plain;
                }
            }
            respelled += spelling;
        }
        const std::string text = to_utf8(respelled);
        note_unknown(tokenizer_, text);
        return tokenizer_.encode(text);
    }

    void note_unknown(const Tokenizer& tokenizer, std::string_view text) {
        for (const std::string& part : tokenizer.unknown_parts(text)) {
            for (const char32_t c : to_code_points(part)) {
                if (unknown_.size() < max_unknown_listed) unknown_.insert(c);
            }
        }
    }

    Segment& add_segment(std::string source, std::string separator) {
        Translation& translation = translations_.back();
        translation.segments.push_back(
            {std::move(source), 0, 0, translation.language, {}, std::move(separator)});
        return translation.segments.back();
    }

    void add_job(std::string source, Tokens tokens, std::string separator) {
        const int64_t size = lexicon_.source_sequence({}, source_).size() + tokens.size();
        if (const int64_t excess = size - frontend_.max_seq_len; excess > 0) {
            if (!options_.truncate || excess > static_cast<int64_t>(tokens.size())) {
                bad_input("a text has ", size, " tokens, but the model takes at most ",
                          frontend_.max_seq_len, "; split it, or pass --truncate to use its start");
            }
            tokens.resize(tokens.size() - excess);
            translations_.back().warnings.push_back(concat("only the first ", frontend_.max_seq_len,
                                                           " of ", size, " tokens were read"));
        }
        const size_t translation = translations_.size() - 1;
        const bool is_first = jobs_.empty() || jobs_.back().translation != translation;
        jobs_.push_back({translation, translations_.back().segments.size(), is_first, tokens});
        add_segment(std::move(source), std::move(separator));
    }

    // The first job is the longest.
    void run(const Job* jobs, size_t count) {
        std::vector<Prompt> prompts;
        std::vector<int32_t> ids, lens;
        for (const Job* job = jobs; job != jobs + count; ++job) {
            Tokens sequence = lexicon_.source_sequence(job->tokens, source_);
            lens.push_back(sequence.size());
            const Tokens prefix =
                search_.prefix(target_ ? &target_->token : nullptr, job->is_first);
            prompts.push_back({prefix, lens.back(), longest_loop(job->tokens), {}});
            sequence.resize(lens[0], lexicon_.source_special.eos);
            ids.insert(ids.end(), sequence.begin(), sequence.end());
        }
        frontend_.embed.check_ids(ids.data(), ids.size());
        const std::unique_ptr<Ops> ops = executor_.begin();
        Seqs batch{ops->graph.input(GGML_TYPE_I32, ids.data(), 1, lens[0], count), lens};
        if (lens.back() == lens[0]) batch.lens.clear();
        std::vector<SearchResult> results =
            search_.run({*ops, encoder_.forward(*ops, frontend_.forward(*ops, batch))}, prompts);
        for (size_t i = 0; i < count; ++i) {
            Segment& segment = translations_[jobs[i].translation].segments[jobs[i].segment];
            segment.outputs = search_.outputs(std::move(results[i]));
        }
    }

    const Lexicon& lexicon_;
    const Tokenizer& tokenizer_;
    Executor& executor_;
    const unity_options& options_;
    int64_t sentence_limit_;
    const EmbeddingFrontend& frontend_;
    const Stack& encoder_;
    TextSearch search_;
    const Language* source_;
    const Language* target_;
    std::vector<Translation> translations_;
    std::vector<Job> jobs_;
    std::set<char32_t> unknown_;  // In the text that is being added.
};

}  // namespace

std::vector<Translation> translate_text(const Network& model, const Lexicon& lexicon,
                                        Executor& executor,
                                        const std::vector<std::string_view>& texts,
                                        const unity_options& options) {
    return TextTranslator(model, lexicon, executor, options).translate(texts);
}

}  // namespace unity
