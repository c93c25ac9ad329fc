#include "tasks/translate/text_translator.h"

#include <algorithm>

#include "base/unicode.h"
#include "tasks/translate/lost_sentences.h"

namespace unity {
namespace {

// Each round splits a sentence once. This bounds the time that a text of many stops can take.
constexpr int max_rounds_of_splitting = 4;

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

std::vector<std::u32string> inputs_of_parts(const Job& job) {
    std::vector<std::u32string> inputs;
    for (const Range& range : doubtful_parts(job)) {
        inputs.push_back(job.prepared->stand_ins.model_input(range));
    }
    return inputs;
}

// Gives `plan` all that is final in `earlier`.
void take_progress(TextPlan& plan, TextPlan& earlier) {
    plan.progress = std::move(earlier.progress);
    plan.translation.may_lack_sentence = plan.progress.may_lack_sentence;
    plan.translation.restored = std::move(earlier.translation.restored);
    std::move(earlier.translation.segments.begin(),
              earlier.translation.segments.begin() + plan.progress.num_final_segments,
              plan.translation.segments.begin());
}

}  // namespace

TextTranslator::TextTranslator(const Engine& engine, const unity_options& options)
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

void TextTranslator::check_glossary() const {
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

void TextTranslator::translate_together(const std::vector<TextTranslator*>& all, const Texts& texts,
                                        const Failures::Batch& batch, Failures& failures) {
    for (TextTranslator* each : all) each->start_over();
    for (const size_t index : batch) {
        const auto plan = [&] {
            for (TextTranslator* each : all) {
                each->plans[index] = each->plan_for(texts[index]);
            }
        };
        if (failures.attempt(index, plan)) continue;
        for (TextTranslator* each : all) each->plans.erase(index);
    }
    run_open_jobs(all);
    for (TextTranslator* each : all) each->search_further();
    // Sound that has gone to `on_audio` must not go again, so nothing below is tried twice.
    for (const size_t index : batch) {
        failures.attempt(index, [&] {
            for (TextTranslator* each : all) each->finish(index);
        });
    }
}

void TextTranslator::start_over() {
    plans.clear();
    written_.clear();
    waiting_phrases_.clear();
    phrases_.clear();
}

// Planning many texts takes long, and reaches no graph that would see a request to cancel.
std::unique_ptr<TextPlan> TextTranslator::plan_for(std::string_view text) const {
    executor_.check_cancelled();
    return std::make_unique<TextPlan>(setting_, text);
}

void TextTranslator::run_current_jobs() {
    run_open_jobs({this});
    search_further();
}

// Runs the jobs that have no outputs yet. Their sources must be the same for every translator.
void TextTranslator::run_open_jobs(const std::vector<TextTranslator*>& all) {
    const std::vector<Source> sources = all[0]->new_sources();
    std::vector<const Language*> targets;
    for (const TextTranslator* each : all) targets.push_back(each->direction_.target);
    std::vector<std::vector<Output>> outputs = all[0]->translator_.translate(sources, targets);
    auto next = outputs.begin();
    for (TextTranslator* each : all) {
        for (const Source& source : sources) {
            each->written_[{source.tokens, source.takes_prefix}] = std::move(*next++);
        }
        each->fill_open_jobs();
    }
}

// Returns the sources of the current jobs that the model has not seen, each once.
std::vector<Source> TextTranslator::new_sources() const {
    std::vector<Source> sources;
    std::set<SourceKey> listed;
    for (const auto& [index, plan] : plans) {
        for (const Job& job : plan->current_jobs()) {
            if (job.is_copied || written_.count(key_of(job))) continue;
            if (listed.insert(key_of(job)).second) sources.push_back(job.source);
        }
    }
    return sources;
}

void TextTranslator::fill_open_jobs() {
    for (const auto& [index, plan] : plans) {
        for (const Job& job : plan->current_jobs()) {
            if (job.is_copied || !plan->outputs_of(job).empty()) continue;
            plan->outputs_of(job) = written_.at(key_of(job));
        }
    }
}

// Runs the searches that depend on the first outputs.
void TextTranslator::search_further() {
    recover_lost_sentences();
    for (const auto& [index, plan] : plans) {
        for (const Job& job : plan->current_jobs()) {
            if (!job.prepared) continue;
            ask_for(marked_phrases(job.prepared->sentence, job.prepared->stand_ins));
            ask_for(job.prepared->capitals.phrases());
        }
    }
    translate_phrases();
}

void TextTranslator::recover_lost_sentences() {
    for (int round = 0;; ++round) {
        for (const auto& [index, plan] : plans) {
            for (const Job& job : plan->current_jobs()) ask_for(inputs_of_parts(job));
        }
        translate_phrases();
        bool has_split = false;
        for (auto& [index, plan] : plans) {
            std::set<size_t> ends = check_for_losses(*plan);
            if (ends == plan->ends) continue;
            if (round == max_rounds_of_splitting) {
                plan->translation.may_lack_sentence = true;
                continue;
            }
            auto again = std::make_unique<TextPlan>(setting_, plan->text, std::move(ends));
            take_progress(*again, *plan);
            plan = std::move(again);
            has_split = true;
        }
        if (!has_split) return;
        run_open_jobs({this});
    }
}

// Returns the plan's own ends, and one more for each of its sentences that lost a part. Flags the
// plan if a loss is only suspected.
std::set<size_t> TextTranslator::check_for_losses(TextPlan& plan) const {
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

void TextTranslator::ask_for(std::vector<std::u32string> phrases) {
    for (std::u32string& phrase : phrases) {
        const auto [entry, is_new] = phrases_.try_emplace(std::move(phrase));
        if (is_new) waiting_phrases_.push_back(entry);
    }
}

// A phrase whose search ends in a loop or at the limit tells nothing, and stays empty.
void TextTranslator::translate_phrases() {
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

void TextTranslator::finish(size_t index) {
    TextPlan& plan = *plans.at(index);
    for (const Job& job : plan.current_jobs()) restore(plan, job);
    if (speaker_) {
        for (const Job& job : plan.jobs) speak(plan, job, index);
    }
    plan.translation.join_segments();
    translations[index] = std::move(plan.translation);
}

// Jobs are spoken one at a time and in order, so that the sound can be written as it comes.
void TextTranslator::speak(TextPlan& plan, const Job& job, size_t index) {
    Tokens spoken;
    if (job.is_copied) {
        spoken = as_target(job.source.tokens);
    } else {
        const Output& best = written_.at(key_of(job))[0];
        if (best.text.empty()) return;
        spoken = best.hypothesis.tokens;
        if (job.prepared && !job.prepared->stand_ins.empty()) {
            plan.translation.has_unspoken_words = true;
            const std::u32string text =
                job.prepared->stand_ins.with_symbols(to_code_points(best.text));
            const Tokens words = lexicon_.target_tokenizer->encode(to_utf8(without_symbols(text)));
            if (words.empty()) return;
            spoken = as_target(words);
        }
    }
    speaker_->speak(translator_.text_search().decoder(), translator_.encode(job.source), spoken,
                    index, *plan.translation.speech);
}

// Returns the tokens as the decoder would have written them, with its prefix and the EOS.
Tokens TextTranslator::as_target(const Tokens& tokens) const {
    const TextSearch& search = translator_.text_search();
    Tokens target = search.prefix(&direction_.target->token, false);
    target.insert(target.end(), tokens.begin(), tokens.end());
    target.push_back(lexicon_.special.eos);
    search.decoder().frontend.embed.check_ids(target.data(), target.size());
    return target;
}

void TextTranslator::restore(TextPlan& plan, const Job& job) const {
    if (!job.prepared) return;
    std::vector<Output>& outputs = plan.outputs_of(job);
    for (const View mark : restore(outputs[0], job)) {
        plan.translation.restored.push_back(to_utf8(mark));
    }
    for (size_t i = 1; i < outputs.size(); ++i) restore(outputs[i], job);
}

// Returns the marks whose places it had to guess.
std::vector<View> TextTranslator::restore(Output& output, const Job& job) const {
    const auto& [sentence, stand_ins, capitals] = *job.prepared;
    const std::string language = direction_.target ? direction_.target->full_code : "";
    std::u32string text = stand_ins.with_symbols(to_code_points(output.text));
    const std::vector<View> guessed = stand_ins.complete(text);
    const size_t num_given = length_of_prefix(job, text);
    text = text.substr(0, num_given) + capitals.restore(text.substr(num_given), phrases_, language);
    text = place_marks(sentence, stand_ins, text, phrases_);
    output.text = to_utf8(stand_ins.with_marks(text));
    for (Word& word : output.words) {
        const std::u32string own = stand_ins.with_symbols(to_code_points(word.text));
        word.text = to_utf8(stand_ins.with_marks(capitals.restore_if_whole(own, language)));
    }
    return guessed;
}

// Returns how much of an output is the user's prefix, which keeps its own case.
size_t TextTranslator::length_of_prefix(const Job& job, View output) const {
    if (!job.source.takes_prefix) return 0;
    const std::u32string prefix = to_code_points(options_.prefix);
    return output.substr(0, prefix.size()) == prefix ? prefix.size() : 0;
}

}  // namespace unity
