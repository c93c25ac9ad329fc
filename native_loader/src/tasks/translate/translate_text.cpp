// Text to text: takes inputs apart into sentences, translates those, and puts them together again.
#include <algorithm>
#include <list>
#include <utility>

#include "base/unicode.h"
#include "tasks/translate/source_text.h"
#include "tasks/translate/token_translator.h"
#include "text/glossary.h"
#include "text/mark_placement.h"
#include "text/word_matching.h"

namespace unity {
namespace {

using View = std::u32string_view;

bool has_letters(View text) {
    return std::any_of(text.begin(), text.end(), is_letter);
}

// Returns the text without its direction marks and word joiners, which would not suit another
// script. Those inside a mark, such as code, stay.
std::string visible(View text) {
    std::u32string kept;
    size_t done = 0;
    const auto copy_visible_up_to = [&](size_t end) {
        std::remove_copy_if(text.begin() + done, text.begin() + end, std::back_inserter(kept),
                            is_invisible);
    };
    for (const Mark& mark : find_marks(text)) {
        copy_visible_up_to(mark.start);
        kept += text.substr(mark.start, mark.end - mark.start);
        done = mark.end;
    }
    copy_visible_up_to(text.size());
    return to_utf8(kept);
}

// Returns the options for a quick search for a few words, whose output is only compared with a
// sentence's translation.
unity_options phrase_options(const unity_options& given) {
    unity_options options = given;
    options.prefix = nullptr;
    options.ban = nullptr;
    options.beam_size = options.n_best = options.min_length = 1;
    options.max_length = 0;
    options.soft_max_a = 2;
    options.soft_max_b = 8;
    return options;
}

void append(std::vector<Translation>& all, std::vector<Translation> more) {
    std::move(more.begin(), more.end(), std::back_inserter(all));
}

Glossary glossary_of(const unity_options& options) {
    return within("glossary", [&] { return Glossary(options.glossary); });
}

// A sentence with marks inside it.
struct Marked {
    explicit Marked(Sentence given) : sentence(std::move(given)), stand_ins(sentence) {}
    Marked(const Marked&) = delete;

    Sentence sentence;
    StandIns stand_ins;
};

// A segment that goes through the model.
struct Job {
    size_t translation;
    size_t segment;
    Source source;
    const Marked* marked = nullptr;
    bool is_copied = false;  // Whether it is its own translation, and only to be spoken.
};

class TextTranslator {
  public:
    // `glossary` must outlive this.
    TextTranslator(const Network& model, const Lexicon& lexicon, Executor& executor,
                   const unity_options& options, const Glossary& glossary)
        : lexicon_(lexicon),
          tokenizer_(*lexicon.tokenizer),
          options_(options),
          glossary_(glossary),
          direction_(lexicon.direction(options.src_lang, options.tgt_lang)),
          translator_(model, lexicon, executor, options, direction_),
          phrase_translator_(model, lexicon, executor, phrase_options(options), direction_),
          sentence_limit_(sentence_limit(model.file(), options, translator_.max_seq_len())),
          speaker_(Speaker::open(model, lexicon, executor, options_, direction_.target)) {
        if (options.on_segment) bad_input("on_segment is for recordings, not for text");
        if (!glossary.empty()) check_glossary();
    }

    std::vector<Translation> translate(const std::vector<std::string_view>& texts) {
        for (const std::string_view text : texts) add(text);
        if (speaker_) {
            for (const Job& job : jobs_) translate_and_speak(job);
        } else {
            translate_in_batches({this});
        }
        return finish();
    }

    // Returns the translations of each translator in turn, encoding each source once. The
    // translators must differ only in their target language, and their sources must not show that
    // language.
    static std::vector<Translation> translate_together(const std::vector<TextTranslator*>& all,
                                                       const std::vector<std::string_view>& texts) {
        for (TextTranslator* each : all) {
            for (const std::string_view text : texts) each->add(text);
        }
        all[0]->translate_in_batches(all);
        std::vector<Translation> translations;
        for (TextTranslator* each : all) append(translations, each->finish());
        return translations;
    }

  private:
    bool is_prompt() const { return lexicon_.takes_prompts && !direction_.target; }

    void check_glossary() const {
        if (options_.raw) bad_input("a glossary cannot be used in raw mode");
        if (speaker_) bad_input("a glossary cannot be used with speak, which would skip its terms");
        if (is_prompt())
            bad_input("a glossary needs a target language, and cannot be used with a prompt");
        if (!lexicon_.is_sentence_level) {
            bad_input("a glossary cannot be used with this model, which takes each text whole");
        }
        for (const std::u32string& translation : glossary_.translations()) {
            translator_.text_search().ban().check(translation, "the glossary's translation");
        }
    }

    std::vector<Translation> finish() {
        const Phrases phrases = translate_phrases();
        for (const Job& job : jobs_) {
            if (job.marked) put_marks_back(job, phrases);
        }
        for (Translation& translation : translations_) translation.join_segments();
        return std::move(translations_);
    }

    std::vector<Output>& outputs_of(const Job& job) {
        return translations_[job.translation].segments[job.segment].outputs;
    }

    // Translates the jobs of every translator in `all`. They must have the same sources as this
    // one.
    void translate_in_batches(const std::vector<TextTranslator*>& all) {
        std::vector<Source> sources;
        for (Job& job : jobs_) sources.push_back(std::move(job.source));
        std::vector<const Language*> targets;
        for (const TextTranslator* each : all) targets.push_back(each->direction_.target);
        std::vector<std::vector<Output>> outputs = translator_.translate(sources, targets);
        auto next = outputs.begin();
        for (TextTranslator* each : all) {
            for (const Job& job : each->jobs_) each->outputs_of(job) = std::move(*next++);
        }
    }

    // Jobs that are spoken go one at a time and in order, so that the sound can be written as it
    // comes.
    void translate_and_speak(const Job& job) {
        const Encoded encoded = translator_.encode(job.source);
        Tokens spoken;
        if (job.is_copied) {
            spoken = as_target(job.source.tokens);
        } else {
            outputs_of(job) = translator_.search(job.source, encoded);
            const Output& best = outputs_of(job)[0];
            if (best.text.empty()) return;
            spoken = best.hypothesis.tokens;
            if (job.marked && !job.marked->stand_ins.empty()) {
                const std::u32string text =
                    job.marked->stand_ins.with_symbols(to_code_points(best.text));
                const Tokens words =
                    lexicon_.target_tokenizer->encode(to_utf8(without_symbols(text)));
                if (words.empty()) return;
                spoken = as_target(words);
            }
        }
        speaker_->speak(translator_.text_search().decoder(), encoded, spoken, job.translation,
                        *translations_[job.translation].speech);
    }

    // Returns the tokens as the decoder would have written them, with its prefix and the EOS.
    Tokens as_target(const Tokens& tokens) const {
        const TextSearch& search = translator_.text_search();
        Tokens target = search.prefix(&direction_.target->token, false);
        target.insert(target.end(), tokens.begin(), tokens.end());
        target.push_back(lexicon_.special.eos);
        search.decoder().frontend.embed.check_ids(target.data(), target.size());
        return target;
    }

    Phrases translate_phrases() const {
        Phrases phrases;
        for (const Marked& marked : marked_) {
            for (std::u32string& phrase : marked_phrases(marked.sentence, marked.stand_ins)) {
                phrases.try_emplace(std::move(phrase));
            }
        }
        std::vector<Source> sources;
        UnknownCharacters reported_already;
        for (const auto& [phrase, translation] : phrases) {
            Tokens tokens = encode_sentence(lexicon_, phrase, reported_already);
            tokens.resize(std::min<size_t>(tokens.size(), sentence_limit_));
            sources.push_back({with_task_prefix(tokens), false});
        }
        const std::vector<std::vector<Output>> outputs = phrase_translator_.translate(sources);
        size_t index = 0;
        for (auto& [phrase, translation] : phrases) {
            translation = to_code_points(outputs[index++][0].text);
        }
        return phrases;
    }

    void put_marks_back(const Job& job, const Phrases& phrases) {
        const StandIns& stand_ins = job.marked->stand_ins;
        for (Output& output : outputs_of(job)) {
            std::u32string text = stand_ins.with_symbols(to_code_points(output.text));
            const std::vector<View> guessed = stand_ins.complete(text);
            text = place_marks(job.marked->sentence, stand_ins, text, phrases);
            output.text = to_utf8(stand_ins.with_marks(text));
            for (Word& word : output.words) {
                word.text = to_utf8(
                    stand_ins.with_marks(stand_ins.with_symbols(to_code_points(word.text))));
            }
            if (&output != &outputs_of(job)[0]) continue;
            for (const View mark : guessed) {
                translations_[job.translation].restored.push_back(to_utf8(mark));
            }
        }
    }

    void add(std::string_view text) {
        Translation& translation = translations_.emplace_back();
        has_job_ = false;
        if (direction_.target) translation.language = direction_.target->code;
        if (direction_.source) translation.source_language = direction_.source->code;
        if (speaker_) translation.speech.emplace();
        const std::u32string characters = to_code_points(text);
        if (options_.raw) return add_job(std::string(text), tokenizer_.encode(text));
        if (std::all_of(characters.begin(), characters.end(), is_space)) return;

        unknown_ = {};
        if (is_prompt() || !lexicon_.is_sentence_level) {
            unknown_.note(tokenizer_, text);
            add_job(std::string(text), tokenizer_.encode(text));
        } else {
            add_sentences(characters);
        }
        if (const std::string warning = unknown_.warning(); !warning.empty()) {
            translation.warnings.push_back(warning);
        }
    }

    void add_sentences(const std::u32string& original) {
        std::string_view language;
        if (direction_.source) language = direction_.source->full_code;
        const GlossedText& glossed = texts_.emplace_back(glossary_.apply(original, language));
        const View text = glossed.text;
        const auto fits = [&](const Sentence& sentence) {
            UnknownCharacters ignored;
            const Tokens tokens =
                encode_sentence(lexicon_, StandIns(sentence).model_input(), ignored);
            return static_cast<int64_t>(tokens.size()) <= sentence_limit_;
        };
        Layout layout = lay_out(text, glossed.marks, language, fits);
        const auto is_language = [](const Sentence& each) { return has_letters(each.plain); };
        if (std::none_of(layout.sentences.begin(), layout.sentences.end(), is_language)) {
            std::u32string numbers;
            for (const Sentence& sentence : layout.sentences) numbers += sentence.plain + U' ';
            return add_unchanged(text, has_letters(text) ? View(numbers) : text);
        }

        if (options_.prefix) unknown_.note(*lexicon_.target_tokenizer, options_.prefix);
        std::vector<Segment>& segments = translations_.back().segments;
        for (size_t i = 0; i < layout.sentences.size(); ++i) {
            const size_t first_segment = segments.size();
            add_sentence(layout.sentences[i]);
            set_lead(segments[first_segment], i ? &layout.sentences[i - 1] : nullptr,
                     layout.sentences[i]);
        }
        translations_.back().ending = visible(layout.ending);
    }

    // What lay between two sentences stays, except that languages differ in putting a space there.
    void set_lead(Segment& segment, const Sentence* previous, const Sentence& sentence) const {
        const std::string left = visible(sentence.after_previous), right = visible(sentence.before);
        const bool is_prose =
            previous && has_letters(previous->plain) && has_letters(sentence.plain);
        if (is_prose && (left + right == " " || (left + right).empty())) {
            segment.separator = space();
            return;
        }
        const bool needs_space = sentence.touches_previous && is_unspaced(previous->plain.back());
        segment.lead = left + (needs_space ? space() : "") + right;
    }

    std::string space() const {
        return !direction_.target || uses_spaces(direction_.target->code) ? " " : "";
    }

    void add_sentence(const Sentence& sentence) {
        if (!has_letters(sentence.plain)) return add_unchanged(sentence.source, sentence.plain);
        const std::string source = to_utf8(texts_.back().original_of(sentence.source));
        if (!sentence.marks.empty()) {
            const Marked& marked = marked_.emplace_back(sentence);
            add_job(source, encode_sentence(lexicon_, marked.stand_ins.model_input(), unknown_));
            jobs_.back().marked = &marked;
            return;
        }
        const Tokens tokens = encode_sentence(lexicon_, sentence.plain, unknown_);
        const std::vector<Tokens> parts = cut_to_fit(tokenizer_, tokens, sentence_limit_);
        if (parts.size() == 1) return add_job(source, tokens);
        for (const Tokens& part : parts) {
            add_job(tokenizer_.decode(part), part);
            if (&part != &parts[0]) translations_.back().segments.back().separator = space();
        }
    }

    // A number needs no translating, but is said in the target language.
    void add_unchanged(View copied, View spoken) {
        const Hypothesis unchanged{{}, {}, 0, UNITY_STOP_NO_INPUT};
        add_segment(to_utf8(texts_.back().original_of(copied)))
            .outputs.push_back({unchanged, to_utf8(copied), {}});
        if (!speaker_ || std::none_of(spoken.begin(), spoken.end(), is_number)) return;
        std::u32string number(spoken);
        std::replace(number.begin(), number.end(), word_slot, U' ');
        for (const Tokens& part :
             cut_to_fit(tokenizer_, tokenizer_.encode(to_utf8(number)), sentence_limit_)) {
            jobs_.push_back({translations_.size() - 1, 0, {part, false}, nullptr, true});
        }
    }

    Segment& add_segment(std::string source) {
        Segment& segment = translations_.back().segments.emplace_back();
        segment.source = std::move(source);
        segment.language = translations_.back().language;
        return segment;
    }

    Tokens with_task_prefix(Tokens tokens) const {
        tokens.insert(tokens.begin(), direction_.task_prefix.begin(), direction_.task_prefix.end());
        return tokens;
    }

    void add_job(std::string source, const Tokens& text_tokens) {
        Tokens tokens = with_task_prefix(text_tokens);
        const int64_t size = lexicon_.source_sequence({}, direction_.source).size() + tokens.size();
        const int64_t limit = translator_.max_seq_len();
        if (const int64_t excess = size - limit; excess > 0) {
            if (!options_.truncate || excess > static_cast<int64_t>(tokens.size())) {
                bad_input("a text has ", size, " tokens, but the model takes at most ", limit,
                          "; split it, or pass --truncate to use its start");
            }
            tokens.resize(tokens.size() - excess);
            translations_.back().warnings.push_back(
                concat("only the first ", limit, " of ", size, " tokens were read"));
        }
        const bool is_first = !has_job_;
        has_job_ = true;
        const size_t segment = translations_.back().segments.size();
        jobs_.push_back({translations_.size() - 1, segment, {std::move(tokens), is_first}});
        add_segment(std::move(source));
    }

    const Lexicon& lexicon_;
    const Tokenizer& tokenizer_;
    const unity_options options_;
    const Glossary& glossary_;
    Direction direction_;
    TokenTranslator translator_;
    TokenTranslator phrase_translator_;
    int64_t sentence_limit_;
    std::unique_ptr<Speaker> speaker_;  // Or null.
    std::vector<Translation> translations_;
    std::vector<Job> jobs_;
    // These are lists, because views and pointers lead into them and a list never moves its items.
    std::list<GlossedText> texts_;
    std::list<Marked> marked_;
    // These two describe the text that is being added.
    UnknownCharacters unknown_;
    bool has_job_ = false;
};

}  // namespace

std::vector<Translation> translate_text(const Network& model, const Lexicon& lexicon,
                                        Executor& executor,
                                        const std::vector<std::string_view>& texts,
                                        const unity_options& options) {
    const Glossary glossary = glossary_of(options);
    return TextTranslator(model, lexicon, executor, options, glossary).translate(texts);
}

std::vector<Translation> translate_text_to(const Network& model, const Lexicon& lexicon,
                                           Executor& executor,
                                           const std::vector<std::string_view>& texts,
                                           const std::vector<const char*>& languages,
                                           const unity_options& options) {
    if (languages.empty()) bad_input("there must be at least one target language");
    if (options.speak) bad_input("speak takes one target language at a time");
    const Glossary glossary = glossary_of(options);
    std::list<TextTranslator> translators;
    std::vector<TextTranslator*> all;
    for (const char* language : languages) {
        unity_options own = options;
        own.tgt_lang = language;
        all.push_back(&translators.emplace_back(model, lexicon, executor, own, glossary));
    }
    if (!lexicon.takes_prompts) return TextTranslator::translate_together(all, texts);
    std::vector<Translation> translations;
    for (TextTranslator* each : all) append(translations, each->translate(texts));
    return translations;
}

}  // namespace unity
