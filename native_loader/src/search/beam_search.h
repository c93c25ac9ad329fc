// Beam search, by the rules of fairseq2 or transformers. It knows nothing of the model behind its
// `Scorer`.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "search/scorer.h"
#include "unity.h"

namespace unity {

constexpr int32_t max_beam_size = 1024;

class WordBan;

struct SpecialTokens {
    int32_t eos;
    int32_t pad;  // -1 if there is none, as for `unk`.
    int32_t unk;
};

struct Prompt {
    // In a prefix, stands for the likeliest of `choices`.
    static constexpr int32_t best_choice = -1;

    std::vector<int32_t> prefix;
    int64_t source_length = 0;
    // How long a stretch of the source repeats itself, which its translation may then do too.
    int64_t source_loop_length = 0;
    // Tokens whose scores after the first token of the prefix are reported.
    std::vector<int32_t> choices;
    // How much of the prefix transformers takes as given, and leaves out of a hypothesis's length.
    int64_t given_length = 1;
    const WordBan* ban = nullptr;  // Must outlive the search.
};

struct Hypothesis {
    std::vector<int32_t> tokens;  // With the prefix, and the EOS unless it was stopped before one.
    std::vector<float> step_scores;
    float score = 0;
    unity_stop_reason stop_reason = UNITY_STOP_EOS;
};

struct SearchResult {
    std::vector<Hypothesis> hypotheses;  // Best first, and never empty.
    std::vector<float> choice_log_probs;
};

// Throws if an option is out of range.
void check_search_options(const unity_options& options);

// Searches that share their steps, and that others may join between two steps. Each gets the
// `n_best` results that it would get alone.
class Searches {
  public:
    // Both must outlive this. `options.max_seq_len` must be set.
    Searches(const SpecialTokens& special, const unity_options& options);
    ~Searches();

    size_t size() const { return running_.size(); }
    int64_t num_source_tokens() const { return num_source_tokens_; }
    bool has_stepped() const { return has_stepped_; }

    void add(const Prompt& prompt, size_t id);
    // Takes one step of each. Returns the id and the result of those that have ended.
    std::vector<std::pair<size_t, SearchResult>> step(Scorer& scorer);

  private:
    class Search;

    const SpecialTokens& special_;
    const unity_options& options_;
    std::vector<std::unique_ptr<Search>> running_;
    int32_t next_parent_ = 0;
    int64_t num_source_tokens_ = 0;
    bool has_stepped_ = false;
};

// Runs the searches for these prompts to their ends.
std::vector<SearchResult> beam_search(Scorer& scorer, const std::vector<Prompt>& prompts,
                                      const SpecialTokens& special, const unity_options& options);

}  // namespace unity
