// Takes one text apart into the sentences that go through the model.
#pragma once

#include <list>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/translate/source_text.h"
#include "tasks/translate/token_translator.h"
#include "text/capitals.h"
#include "text/glossary.h"
#include "text/stand_ins.h"

namespace unity {

// A sentence, with what it takes to turn the model's output into its translation.
struct PreparedSentence {
    explicit PreparedSentence(Sentence given)
        : sentence(std::move(given)), stand_ins(sentence), capitals(sentence) {}
    PreparedSentence(const PreparedSentence&) = delete;

    Sentence sentence;
    StandIns stand_ins;
    Capitals capitals;
};

// A segment that goes through the model.
struct Job {
    size_t segment;
    Source source;
    const PreparedSentence* prepared = nullptr;  // Null if the output needs nothing more.
    bool is_copied = false;  // Whether it is its own translation, and only to be spoken.
};

// What the texts of one call have in common.
struct TextSetting {
    const Lexicon& lexicon;
    const unity_options& options;
    const Glossary& glossary;
    const Direction& direction;
    int64_t max_seq_len;     // Of the encoder.
    int64_t sentence_limit;  // A sentence of more tokens is cut into parts.

    bool is_prompt() const { return lexicon.takes_prompts && !direction.target; }
};

class TextPlan {
  public:
    // `setting` and the characters of `text` must outlive this. `ends` is as for `lay_out`.
    TextPlan(const TextSetting& setting, std::string_view text, std::set<size_t> ends = {});
    TextPlan(const TextPlan&) = delete;

    std::vector<Output>& outputs_of(const Job& job) {
        return translation.segments[job.segment].outputs;
    }

    const std::string_view text;
    const std::set<size_t> ends;
    Translation translation;  // The segment of a job has no outputs until the job is run.
    std::vector<Job> jobs;

  private:
    void add_whole(const std::u32string& characters);
    void add_sentences(std::u32string characters);
    void set_lead(Segment& segment, const Sentence* previous, const Sentence& sentence) const;
    std::string space() const;
    void add_sentence(const Sentence& sentence);
    void add_unchanged(std::u32string_view copied, std::u32string_view spoken);
    Segment& add_segment(std::string source);
    void add_job(std::string source, Tokens tokens);

    const TextSetting& setting_;
    const Tokenizer& tokenizer_;
    GlossedText glossed_;
    std::list<PreparedSentence> prepared_;  // A list never moves its items.
    UnknownCharacters unknown_;
    bool has_job_ = false;
};

}  // namespace unity
