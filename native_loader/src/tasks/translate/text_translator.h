// Translates the sentences of some texts into one language, checks them, and restores their marks.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "tasks/failures.h"
#include "tasks/translate/text_plan.h"
#include "text/mark_placement.h"

namespace unity {

class TextTranslator {
  public:
    TextTranslator(const Engine& engine, const unity_options& options);

    // Fills in the `translations` of each translator, for a batch of the texts, and encodes each
    // source once. The translators must differ only in their target language, and their sources
    // must not show that language.
    static void translate_together(const std::vector<TextTranslator*>& all, const Texts& texts,
                                   const Failures::Batch& batch, Failures& failures);

    // These are the steps of that, in their order. A stream takes them a few jobs at a time.
    void start_over();
    std::unique_ptr<TextPlan> plan_for(std::string_view text) const;
    // Gives outputs to the current jobs of all `plans`. A plan is replaced if a sentence is split.
    void run_current_jobs();
    // Puts the sentence's capitals and marks into the job's outputs.
    void restore(TextPlan& plan, const Job& job) const;
    // Restores the current jobs, speaks all of them, and fills in `translations[index]`.
    void finish(size_t index);

    std::map<size_t, std::unique_ptr<TextPlan>> plans;  // By the index of their text.
    std::vector<Translation> translations;              // One for each text.

  private:
    using SourceKey = std::pair<Tokens, bool>;
    static SourceKey key_of(const Job& job) { return {job.source.tokens, job.source.takes_prefix}; }

    void check_glossary() const;
    static void run_open_jobs(const std::vector<TextTranslator*>& all);
    std::vector<Source> new_sources() const;
    void fill_open_jobs();
    void search_further();
    void recover_lost_sentences();
    std::set<size_t> check_for_losses(TextPlan& plan) const;
    void ask_for(std::vector<std::u32string> phrases);
    void translate_phrases();
    void speak(TextPlan& plan, const Job& job, size_t index);
    Tokens as_target(const Tokens& tokens) const;
    std::vector<View> restore(Output& output, const Job& job) const;
    size_t length_of_prefix(const Job& job, View output) const;

    const Lexicon& lexicon_;
    Executor& executor_;
    const unity_options options_;
    Direction direction_;
    TokenTranslator translator_;
    TokenTranslator phrase_translator_;
    const TextSetting setting_;
    std::unique_ptr<Speaker> speaker_;
    // What the model wrote for each source, so that a sentence that occurs again costs no search.
    std::map<SourceKey, std::vector<Output>> written_;
    Phrases phrases_;
    std::vector<Phrases::iterator> waiting_phrases_;
};

}  // namespace unity
