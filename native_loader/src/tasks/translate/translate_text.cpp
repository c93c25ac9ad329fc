// Text to text: translates the sentences of each input, checks them, and puts them together again.
#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <utility>

#include "base/unicode.h"
#include "tasks/translate/lost_sentences.h"
#include "tasks/translate/text_plan.h"
#include "tasks/translate/text_stream.h"
#include "text/mark_placement.h"

namespace unity {
namespace {

// Each round splits a sentence once. This bounds the time that a text of many stops can take.
constexpr int max_rounds_of_splitting = 4;

// Returns how many sentences a stream translates next. The first goes alone, so that it comes soon,
// and later ones in batches, which are faster. Batches keep growing in a very long text, because
// each may make a new plan of the whole.
size_t next_batch_size(size_t num_done) {
    constexpr size_t usual_size = 16;
    return std::max(std::min(num_done + 1, usual_size), num_done / 8);
}

// Returns the options for a quick search for a few words, whose output is only compared with a
// sentence's translation.
unity_options phrase_options(const unity_options& given) {
    unity_options options = given;
    options.prefix = nullptr;
    options.ban = nullptr;
    options.forbid_unk = true;
    options.beam_size = options.n_best = options.min_length = 1;
    options.max_length = 0;
    options.soft_max_a = 2;
    options.soft_max_b = 8;
    return options;
}

const Glossary& glossary_of(const unity_options& options) {
    static const Glossary none(nullptr);
    return options.glossary ? *options.glossary : none;
}

// Returns the parts of a job's sentence, if it has stops inside.
std::vector<Range> doubtful_parts(const Job& job) {
    if (!job.prepared) return {};
    const std::vector<Range> parts = parts_between_stops(job.prepared->sentence.plain);
    return parts.size() > 1 ? parts : std::vector<Range>{};
}

// Gives `plan` the progress of `earlier`, and the outputs that it has for the same sources.
void take_outputs(TextPlan& plan, TextPlan& earlier) {
    plan.progress = earlier.progress;
    plan.translation.may_lack_sentence = earlier.progress.may_lack_sentence;
    std::map<std::pair<Tokens, bool>, const std::vector<Output>*> known;
    for (const Job& job : earlier.jobs) {
        if (!job.is_copied && !earlier.outputs_of(job).empty())
            known[{job.source.tokens, job.source.takes_prefix}] = &earlier.outputs_of(job);
    }
    for (const Job& job : plan.jobs) {
        const auto found = known.find({job.source.tokens, job.source.takes_prefix});
        if (!job.is_copied && found != known.end()) plan.outputs_of(job) = *found->second;
    }
}

class TextTranslator {
  public:
    TextTranslator(const Engine& engine, const unity_options& options)
        : lexicon_(engine.lexicon),
          executor_(engine.executor),
          options_(options),
          direction_(engine.lexicon.direction(options.src_lang, options.tgt_lang)),
          translator_(engine, options, direction_),
          phrase_translator_(engine, phrase_options(options), direction_),
          setting_{engine.lexicon,
                   options_,
                   glossary_of(options),
                   direction_,
                   translator_.max_seq_len(),
                   sentence_limit(engine.model.file(), options, translator_.max_seq_len())} {
        if (options.speak) speaker_ = make_speaker(engine, options_, direction_.target);
        if (options.on_segment)
            bad_input("on_segment is for recordings, not for text, which has on_text");
        if (!setting_.glossary.empty()) check_glossary();
        translator_.text_search().check_room();
    }

    // Fills in the `translations` of each translator, for a batch of the texts, and encodes each
    // source once. The translators must differ only in their target language, and their sources
    // must not show that language.
    static void translate_together(const std::vector<TextTranslator*>& all, const Texts& texts,
                                   const Failures::Batch& batch, Failures& failures) {
        for (TextTranslator* each : all) each->start_over();
        for (const size_t index : batch) {
            const auto plan = [&] {
                for (TextTranslator* each : all) {
                    each->plans_[index] = each->plan_for(texts[index]);
                }
            };
            if (failures.attempt(index, plan)) continue;
            for (TextTranslator* each : all) each->plans_.erase(index);
        }
        run_open_jobs(all);
        for (TextTranslator* each : all) each->search_further();
        // Sound that has gone to `on_audio` must not go again, so nothing below is tried twice.
        for (const size_t index : batch) {
            failures.attempt(index, [&] {
                for (TextTranslator* each : all) each->translations[index] = each->finish(index);
            });
        }
    }

    // Gives the same `translations`, but works through the sentences in their order, and sends each
    // when it is final.
    void translate_in_order(const Texts& texts, const Failures::Batch& batch, Failures& failures,
                            TextStream& stream) {
        start_over();
        auto next = std::lower_bound(batch.begin(), batch.end(), first_unfinished_);
        for (size_t num_done = 0; next != batch.end() || !plans_.empty();) {
            size_t room = next_batch_size(num_done);
            num_done += room;
            for (const auto& [index, plan] : plans_) admit_jobs(*plan, room);
            for (; room && next != batch.end(); ++next) {
                failures.attempt(*next, [&] {
                    std::unique_ptr<TextPlan> plan = plan_for(texts[*next]);
                    plan->progress.num_later_jobs = plan->jobs.size();
                    admit_jobs(*plan, room);
                    plans_[*next] = std::move(plan);
                });
            }
            run_open_jobs({this});
            search_further();
            send_current_jobs(failures, stream);
        }
    }

    std::vector<Translation> translations;  // One for each text.

  private:
    struct OpenJob {
        const Source* source;
        std::vector<Output>* outputs;
    };

    void start_over() {
        plans_.clear();
        waiting_phrases_.clear();
        phrases_.clear();
    }

    // Planning many texts takes long, and reaches no graph that would see a request to cancel.
    std::unique_ptr<TextPlan> plan_for(std::string_view text) const {
        executor_.check_cancelled();
        return std::make_unique<TextPlan>(setting_, text);
    }

    static void admit_jobs(TextPlan& plan, size_t& room) {
        const size_t count = std::min(room, plan.progress.num_later_jobs);
        plan.progress.num_later_jobs -= count;
        room -= count;
    }

    // Afterwards only the last plan is left, and only if it has more jobs.
    void send_current_jobs(Failures& failures, TextStream& stream) {
        while (!plans_.empty()) {
            const size_t index = plans_.begin()->first;
            TextPlan& plan = *plans_.begin()->second;
            const bool is_sound = failures.attempt(index, [&] {
                for (const Job& job : plan.current_jobs()) {
                    make_final(plan, job);
                    stream.send(index, plan.progress.final_text);
                }
                if (plan.progress.num_later_jobs) return;
                translations[index] = finish(index);
                stream.send(index, translations[index].text);
            });
            if (is_sound && plan.progress.num_later_jobs) return;
            first_unfinished_ = index + 1;
            plans_.erase(index);
        }
    }

    // Adds the segments up to the job's to the final text. The plan keeps the outputs as the model
    // wrote them, because speech and a new plan need those.
    void make_final(TextPlan& plan, const Job& job) const {
        Progress& progress = plan.progress;
        ++progress.num_final_jobs;
        progress.may_lack_sentence = plan.translation.may_lack_sentence;
        if (job.is_copied) return;
        while (progress.num_final_segments < job.segment) {
            plan.translation.segments[progress.num_final_segments++].append_to(progress.final_text);
        }
        Segment own = plan.translation.segments[progress.num_final_segments++];
        if (job.prepared) restore(own.outputs[0], job);
        own.append_to(progress.final_text);
    }

    void check_glossary() const {
        if (options_.raw) bad_input("a glossary cannot be used in raw mode");
        if (speaker_) bad_input("a glossary cannot be used with speak, which would skip its terms");
        if (setting_.is_prompt())
            bad_input("a glossary needs a target language, and cannot be used with a prompt");
        if (!lexicon_.is_sentence_level) {
            bad_input("a glossary cannot be used with this model, which takes each text whole");
        }
        if (!options_.ban) return;
        for (const std::u32string& translation : setting_.glossary.translations()) {
            translator_.text_search().ban().check(translation, "the glossary's translation");
        }
    }

    std::vector<OpenJob> open_jobs() const {
        std::vector<OpenJob> found;
        for (const auto& [index, plan] : plans_) {
            for (const Job& job : plan->current_jobs()) {
                std::vector<Output>& outputs = plan->outputs_of(job);
                if (!job.is_copied && outputs.empty()) found.push_back({&job.source, &outputs});
            }
        }
        return found;
    }

    // Runs the jobs that have no outputs yet. Their sources must be the same for every translator.
    static void run_open_jobs(const std::vector<TextTranslator*>& all) {
        std::vector<Source> sources;
        for (const OpenJob& job : all[0]->open_jobs()) sources.push_back(*job.source);
        std::vector<const Language*> targets;
        for (const TextTranslator* each : all) targets.push_back(each->direction_.target);
        std::vector<std::vector<Output>> outputs = all[0]->translator_.translate(sources, targets);
        auto next = outputs.begin();
        for (const TextTranslator* each : all) {
            for (const OpenJob& job : each->open_jobs()) *job.outputs = std::move(*next++);
        }
    }

    // Runs the searches that depend on the first outputs.
    void search_further() {
        recover_lost_sentences();
        for (const auto& [index, plan] : plans_) {
            for (const Job& job : plan->current_jobs()) {
                if (!job.prepared) continue;
                ask_for(marked_phrases(job.prepared->sentence, job.prepared->stand_ins));
                ask_for(job.prepared->capitals.phrases());
            }
        }
        translate_phrases();
    }

    Translation finish(size_t index) {
        TextPlan& plan = *plans_.at(index);
        for (const Job& job : plan.jobs) {
            if (speaker_) speak(plan, job, index);
            if (!job.prepared) continue;
            std::vector<Output>& outputs = plan.outputs_of(job);
            for (const View mark : restore(outputs[0], job)) {
                plan.translation.restored.push_back(to_utf8(mark));
            }
            for (size_t i = 1; i < outputs.size(); ++i) restore(outputs[i], job);
        }
        plan.translation.join_segments();
        return std::move(plan.translation);
    }

    void recover_lost_sentences() {
        for (int round = 0;; ++round) {
            for (const auto& [index, plan] : plans_) {
                for (const Job& job : plan->current_jobs()) ask_for(inputs_of_parts(job));
            }
            translate_phrases();
            bool has_split = false;
            for (auto& [index, plan] : plans_) {
                std::set<size_t> ends = check_for_losses(*plan);
                if (ends == plan->ends) continue;
                if (round == max_rounds_of_splitting) {
                    plan->translation.may_lack_sentence = true;
                    continue;
                }
                auto again = std::make_unique<TextPlan>(setting_, plan->text, std::move(ends));
                take_outputs(*again, *plan);
                plan = std::move(again);
                has_split = true;
            }
            if (!has_split) return;
            run_open_jobs({this});
        }
    }

    static std::vector<std::u32string> inputs_of_parts(const Job& job) {
        std::vector<std::u32string> inputs;
        for (const Range& range : doubtful_parts(job)) {
            inputs.push_back(job.prepared->stand_ins.model_input(range));
        }
        return inputs;
    }

    // Returns the plan's own ends, and one more for each of its sentences that lost a part. Flags
    // the plan if a loss is only suspected.
    std::set<size_t> check_for_losses(TextPlan& plan) const {
        std::set<size_t> ends = plan.ends;
        for (const Job& job : plan.current_jobs()) {
            const std::vector<std::u32string> inputs = inputs_of_parts(job);
            if (inputs.empty()) continue;
            const Output& best = plan.outputs_of(job)[0];
            // The user's own limit on the length is no reason to split.
            if (best.hypothesis.stop_reason == UNITY_STOP_LENGTH) continue;
            std::vector<TranslatedPart> parts;
            for (const std::u32string& input : inputs) parts.push_back({input, phrases_.at(input)});
            const Loss loss = find_loss(to_code_points(best.text), parts);
            plan.translation.may_lack_sentence |= loss.is_suspected;
            if (loss.split) {
                ends.insert(job.prepared->sentence.offset + doubtful_parts(job)[*loss.split].start);
            }
        }
        return ends;
    }

    void ask_for(std::vector<std::u32string> phrases) {
        for (std::u32string& phrase : phrases) {
            const auto [entry, is_new] = phrases_.try_emplace(std::move(phrase));
            if (is_new) waiting_phrases_.push_back(entry);
        }
    }

    // A phrase whose search ends in a loop or at the limit tells nothing, and stays empty.
    void translate_phrases() {
        std::vector<Source> sources;
        UnknownCharacters reported_already;
        for (const Phrases::iterator& entry : waiting_phrases_) {
            Tokens tokens = encode_sentence(lexicon_, entry->first, reported_already);
            tokens.resize(std::min<size_t>(tokens.size(), setting_.sentence_limit));
            sources.push_back({std::move(tokens), false});
        }
        const std::vector<std::vector<Output>> outputs = phrase_translator_.translate(sources);
        for (size_t i = 0; i < outputs.size(); ++i) {
            if (outputs[i][0].hypothesis.stop_reason != UNITY_STOP_EOS) continue;
            waiting_phrases_[i]->second = to_code_points(outputs[i][0].text);
        }
        waiting_phrases_.clear();
    }

    // Jobs are spoken one at a time and in order, so that the sound can be written as it comes.
    void speak(TextPlan& plan, const Job& job, size_t index) {
        Tokens spoken;
        if (job.is_copied) {
            spoken = as_target(job.source.tokens);
        } else {
            const Output& best = plan.outputs_of(job)[0];
            if (best.text.empty()) return;
            spoken = best.hypothesis.tokens;
            if (job.prepared && !job.prepared->stand_ins.empty()) {
                plan.translation.has_unspoken_words = true;
                const std::u32string text =
                    job.prepared->stand_ins.with_symbols(to_code_points(best.text));
                const Tokens words =
                    lexicon_.target_tokenizer->encode(to_utf8(without_symbols(text)));
                if (words.empty()) return;
                spoken = as_target(words);
            }
        }
        speaker_->speak(translator_.text_search().decoder(), translator_.encode(job.source), spoken,
                        index, *plan.translation.speech);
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

    // Puts the sentence's capitals and marks into one of the job's outputs. Returns the marks whose
    // places it had to guess.
    std::vector<View> restore(Output& output, const Job& job) const {
        const auto& [sentence, stand_ins, capitals] = *job.prepared;
        const std::string language = direction_.target ? direction_.target->full_code : "";
        std::u32string text = stand_ins.with_symbols(to_code_points(output.text));
        const std::vector<View> guessed = stand_ins.complete(text);
        const size_t num_given = length_of_prefix(job, text);
        text = text.substr(0, num_given) +
               capitals.restore(text.substr(num_given), phrases_, language);
        text = place_marks(sentence, stand_ins, text, phrases_);
        output.text = to_utf8(stand_ins.with_marks(text));
        for (Word& word : output.words) {
            const std::u32string own = stand_ins.with_symbols(to_code_points(word.text));
            word.text = to_utf8(stand_ins.with_marks(capitals.restore_if_whole(own, language)));
        }
        return guessed;
    }

    // Returns how much of an output is the user's prefix, which keeps its own case.
    size_t length_of_prefix(const Job& job, View output) const {
        if (!job.source.takes_prefix || !options_.prefix) return 0;
        const std::u32string prefix = to_code_points(options_.prefix);
        return output.substr(0, prefix.size()) == prefix ? prefix.size() : 0;
    }

    const Lexicon& lexicon_;
    Executor& executor_;
    const unity_options options_;
    Direction direction_;
    TokenTranslator translator_;
    TokenTranslator phrase_translator_;
    const TextSetting setting_;
    std::unique_ptr<Speaker> speaker_;
    std::map<size_t, std::unique_ptr<TextPlan>> plans_;  // By the index of their text.
    Phrases phrases_;
    std::vector<Phrases::iterator> waiting_phrases_;
    size_t first_unfinished_ = 0;  // A stream that is tried again must not speak a text twice.
};

// Returns a translator for each target language.
std::list<TextTranslator> translators_for(const Engine& engine, unity_options options) {
    std::list<TextTranslator> translators;
    const char* const* language = options.tgt_langs;
    if (!language) {
        translators.emplace_back(engine, options);
        return translators;
    }
    if (!language[0]) bad_input("there must be at least one target language");
    if (options.speak) bad_input("speak takes one target language at a time");
    if (!glossary_of(options).empty() && language[1]) {
        bad_input("a glossary is for one target language; translate to each with its own");
    }
    for (; *language; ++language) {
        options.tgt_lang = *language;
        translators.emplace_back(engine, options);
    }
    return translators;
}

Failures::Batch indices_of(const Texts& texts) {
    Failures::Batch indices(texts.size());
    std::iota(indices.begin(), indices.end(), 0);
    return indices;
}

void translate_at_once(std::list<TextTranslator>& translators, const Lexicon& lexicon,
                       const Texts& texts, Failures& failures) {
    std::vector<std::vector<TextTranslator*>> groups;  // Those of a group have the same sources.
    for (TextTranslator& each : translators) {
        if (groups.empty() || lexicon.source_shows_target()) groups.emplace_back();
        groups.back().push_back(&each);
    }
    for (const std::vector<TextTranslator*>& group : groups) {
        failures.attempt_together(indices_of(texts), [&](const Failures::Batch& batch) {
            TextTranslator::translate_together(group, texts, batch, failures);
        });
    }
}

void translate_as_stream(std::list<TextTranslator>& translators, const unity_options& options,
                         const Texts& texts, Failures& failures) {
    size_t first_index = 0;
    for (TextTranslator& each : translators) {
        TextStream stream(options, first_index, texts.size());
        failures.attempt_together(indices_of(texts), [&](const Failures::Batch& batch) {
            each.translate_in_order(texts, batch, failures, stream);
        });
        first_index += texts.size();
    }
}

}  // namespace

std::vector<Translation> translate_text(const Engine& engine, const Texts& texts,
                                        const unity_options& options, Failures& failures) {
    std::list<TextTranslator> translators = translators_for(engine, options);
    for (TextTranslator& each : translators) each.translations.resize(texts.size());
    if (options.on_text) {
        translate_as_stream(translators, options, texts, failures);
    } else {
        translate_at_once(translators, engine.lexicon, texts, failures);
    }
    std::vector<Translation> all;
    for (TextTranslator& each : translators) {
        std::move(each.translations.begin(), each.translations.end(), std::back_inserter(all));
    }
    return all;
}

}  // namespace unity
