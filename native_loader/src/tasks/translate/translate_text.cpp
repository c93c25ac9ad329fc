// Text to text: splits inputs into sentences, translates them in batches, and rejoins them.
#include <algorithm>
#include <set>
#include <utility>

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
    bool is_copied = false;  // Whether it is its own translation, and only to be spoken.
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
          direction_(lexicon.direction(options.src_lang, options.tgt_lang)),
          source_(direction_.source),
          target_(direction_.target),
          speaker_(Speaker::open(model, lexicon, executor, options, target_)) {
        check_range("batch_size", options.batch_size, 1, 4096);
        if (frontend_.output_dim != encoder_.input_dim ||
            encoder_.memory() != Layer::Memory::none) {
            bad_file("the file's text encoder does not fit its embedding");
        }
    }

    std::vector<Translation> translate(const std::vector<std::string_view>& texts) {
        for (const std::string_view text : texts) add(text);
        if (speaker_) {
            for (const Job& job : jobs_) translate_and_speak(job);
        } else {
            translate_in_batches();
        }
        for (Translation& translation : translations_) translation.join_segments();
        return std::move(translations_);
    }

  private:
    void translate_in_batches() {
        std::stable_sort(jobs_.begin(), jobs_.end(), [](const Job& a, const Job& b) {
            return a.tokens.size() > b.tokens.size();
        });
        for (size_t start = 0, count; start < jobs_.size(); start += count) {
            const size_t fits = max_batch_tokens / (jobs_[start].tokens.size() + 2);
            count =
                std::min(jobs_.size() - start, std::clamp<size_t>(fits, 1, options_.batch_size));
            search(&jobs_[start], count, encode(&jobs_[start], count));
        }
    }

    // One at a time and in order, so that the sound can be written as it comes.
    void translate_and_speak(const Job& job) {
        Translation& translation = translations_[job.translation];
        const Encoded encoded = encode(&job, 1);
        Tokens spoken;
        if (job.is_copied) {
            spoken = search_.prefix(&target_->token, false);
            spoken.insert(spoken.end(), job.tokens.begin(), job.tokens.end());
            spoken.push_back(lexicon_.special.eos);
            search_.decoder().frontend.embed.check_ids(spoken.data(), spoken.size());
        } else {
            search(&job, 1, encoded);
            const Output& best = translation.segments[job.segment].outputs[0];
            if (best.text.empty()) return;
            spoken = best.hypothesis.tokens;
        }
        speaker_->speak(search_.decoder(), encoded, spoken, job.translation, *translation.speech);
    }

    void add(std::string_view text) {
        Translation& translation = translations_.emplace_back();
        has_job_ = false;
        if (target_) translation.language = target_->code;
        if (speaker_) translation.speech.emplace();
        if (source_) translation.source_language = source_->code;
        const std::u32string characters = to_code_points(text);
        if (options_.raw) return add_job(std::string(text), tokenizer_.encode(text), "");
        if (std::all_of(characters.begin(), characters.end(), is_space)) return;

        unknown_.clear();
        const bool is_prompt = lexicon_.takes_prompts && !target_;
        if (is_prompt || !lexicon_.is_sentence_level) {
            note_unknown(tokenizer_, text);
            add_job(std::string(text), tokenizer_.encode(text), "");
        } else {
            add_sentences(characters);
        }
        std::string listed;
        for (const char32_t c : unknown_) listed += " " + to_utf8({&c, 1});
        if (!listed.empty()) {
            translation.warnings.push_back("the model does not know these characters:" + listed);
        }
    }

    void add_sentences(const std::u32string& characters) {
        if (std::none_of(characters.begin(), characters.end(), is_letter))
            return add_sentence(characters, "");

        if (options_.prefix) note_unknown(*lexicon_.target_tokenizer, options_.prefix);
        const char32_t* previous_end = characters.data();
        const std::string language = source_ ? source_->full_code : "";
        for (const std::u32string_view sentence : split_sentences(characters, language)) {
            const size_t num_breaks = std::count(previous_end, sentence.data(), U'\n');
            add_sentence(sentence, num_breaks ? std::string(num_breaks, '\n') : space());
            previous_end = sentence.data() + sentence.size();
        }
    }

    std::string space() const { return !target_ || uses_spaces(target_->code) ? " " : ""; }

    void add_sentence(std::u32string_view sentence, std::string separator) {
        std::string text = to_utf8(sentence);
        if (std::none_of(sentence.begin(), sentence.end(), is_letter)) {
            const Hypothesis unchanged{{}, {}, 0, UNITY_STOP_NO_INPUT};
            add_segment(text, std::move(separator)).outputs.push_back({unchanged, text, {}});
            if (speaker_ && std::any_of(sentence.begin(), sentence.end(), is_number)) {
                add_number_to_speak(text);
            }
            return;
        }
        const std::vector<Tokens> parts = cut_to_fit(encode_with_respelling(sentence));
        if (parts.size() == 1) return add_job(text, parts[0], separator);
        for (const Tokens& part : parts) {
            add_job(tokenizer_.decode(part), part, separator);
            separator = space();
        }
    }

    // A number needs no translating, but is said in the target language.
    void add_number_to_speak(const std::string& text) {
        for (const Tokens& part : cut_to_fit(tokenizer_.encode(text))) {
            jobs_.push_back({translations_.size() - 1, 0, false, part, true});
        }
    }

    std::vector<Tokens> cut_to_fit(const Tokens& tokens) const {
        const int64_t limit = std::clamp<int64_t>(frontend_.max_seq_len / 2, 1, sentence_limit_);
        std::vector<Tokens> parts;
        auto start = tokens.begin();
        for (; tokens.end() - start > limit; start += parts.back().size()) {
            parts.emplace_back(start, best_cut(start, limit));
        }
        parts.emplace_back(start, tokens.end());
        return parts;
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
        tokens.insert(tokens.begin(), direction_.task_prefix.begin(), direction_.task_prefix.end());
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
        const bool is_first = !std::exchange(has_job_, true);
        jobs_.push_back({translation, translations_.back().segments.size(), is_first, tokens});
        add_segment(std::move(source), std::move(separator));
    }

    // The first job is the longest.
    Encoded encode(const Job* jobs, size_t count) const {
        std::vector<int32_t> ids, lens;
        for (const Job* job = jobs; job != jobs + count; ++job) {
            Tokens sequence = lexicon_.source_sequence(job->tokens, source_);
            lens.push_back(sequence.size());
            sequence.resize(lens[0], lexicon_.source_special.eos);
            ids.insert(ids.end(), sequence.begin(), sequence.end());
        }
        frontend_.embed.check_ids(ids.data(), ids.size());
        const std::unique_ptr<Ops> ops = executor_.begin();
        Seqs batch{ops->graph.input(GGML_TYPE_I32, ids.data(), 1, lens[0], count), lens};
        if (lens.back() == lens[0]) batch.lens.clear();
        return {*ops, encoder_.forward(*ops, frontend_.forward(*ops, batch))};
    }

    // Gives each job's segment its outputs.
    void search(const Job* jobs, size_t count, Encoded encoded) {
        std::vector<Prompt> prompts;
        for (size_t i = 0; i < count; ++i) {
            const Tokens prefix =
                search_.prefix(target_ ? &target_->token : nullptr, jobs[i].is_first);
            const int64_t length = encoded.lens.empty() ? encoded.time : encoded.lens[i];
            prompts.push_back({prefix, length, longest_loop(jobs[i].tokens), {}});
        }
        std::vector<SearchResult> results = search_.run(std::move(encoded), prompts);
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
    Direction direction_;
    const Language* source_;
    const Language* target_;
    std::unique_ptr<Speaker> speaker_;  // Or null.
    std::vector<Translation> translations_;
    std::vector<Job> jobs_;
    // These two are of the text that is being added.
    std::set<char32_t> unknown_;
    bool has_job_ = false;
};

}  // namespace

std::vector<Translation> translate_text(const Network& model, const Lexicon& lexicon,
                                        Executor& executor,
                                        const std::vector<std::string_view>& texts,
                                        const unity_options& options) {
    return TextTranslator(model, lexicon, executor, options).translate(texts);
}

}  // namespace unity
