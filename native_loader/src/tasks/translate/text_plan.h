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

// Some neighbouring jobs.
struct Jobs {
    const Job* begin() const { return first; }
    const Job* end() const { return last; }

    const Job* first;
    const Job* last;
};

// How far a streamed text has got. Splitting one of the current jobs changes none of this.
struct Progress {
    size_t num_final_jobs = 0;
    size_t num_later_jobs = 0;
    size_t num_final_segments = 0;
    std::string final_text;
    bool may_lack_sentence = false;  // In the final text.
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

    // Returns the jobs that are being worked on. Unless the text is streamed, that is all of them.
    Jobs current_jobs() const {
        return {jobs.data() + progress.num_final_jobs,
                jobs.data() + jobs.size() - progress.num_later_jobs};
    }

    const std::string_view text;
    const std::set<size_t> ends;
    Translation translation;  // The segment of a job has no outputs until the job is run.
    std::vector<Job> jobs;
    Progress progress;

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
