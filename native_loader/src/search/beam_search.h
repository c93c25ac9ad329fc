// Beam search, by the rules of fairseq2 or transformers. It knows nothing of the model behind its
// `Scorer`.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "base/error.h"
#include "compute/scores.h"
#include "unity.h"

namespace unity {

constexpr int32_t max_beam_size = 1024;

class WordBan;

// What search needs from a model. Search sees only the best tokens of each step, so a scorer need
// not work out the others exactly.
class Scorer {
  public:
    virtual ~Scorer() = default;
    virtual std::vector<Scores> step(const std::vector<Query>& queries) = 0;
};

struct SpecialTokens {
    int32_t eos;
    int32_t pad;  // `pad` and `unk` are -1 if the vocabulary has no such token.
    int32_t unk;
    std::vector<int32_t> never_written = {};  // Sorted.
    // Whether the tokens that are ruled out leave their probability to the rest.
    bool renormalizes = false;
    std::vector<int32_t> never_first = {};  // These may not follow the prefix.
};

struct Prompt {
    // In a prefix, this stands for the likeliest of `choices`.
    static constexpr int32_t best_choice = -1;

    std::vector<int32_t> prefix;
    int64_t source_length = 0;
    // The length of the longest stretch of the source that repeats itself. The translation may then
    // repeat itself too.
    int64_t source_loop_length = 0;
    // The result reports how likely each of these tokens is to follow the first token of the
    // prefix.
    std::vector<int32_t> choices;
    // How much of the prefix transformers takes as given, and leaves out of a hypothesis's length.
    int64_t given_length = 1;
    const WordBan* ban = nullptr;  // Must outlive the search.
    // If set, the search rules out <unk>, and gives several results even if the options ask for
    // one.
    bool seeks_other_wording = false;
    // This many tokens at the end of the prefix come from an earlier search, and count as output.
    int64_t num_kept = 0;
    std::vector<int32_t> guide = {};  // As for `guided_token`.
    // Above 0, one beam draws each token from the likeliest few. The seed fixes what is drawn.
    float temperature = 0;
    uint64_t seed = 0;
    // The tokens before this one only set the decoder going, so the ban does not read them.
    size_t text_start = 1;
};

struct Hypothesis {
    std::vector<int32_t> tokens;  // The prefix, the output, and the EOS if it reached one.
    std::vector<float> step_scores;
    float score = 0;
    unity_stop_reason stop_reason = UNITY_STOP_EOS;
    std::shared_ptr<const Trail> trail = {};  // That of the step that chose its last token.
};

struct SearchResult {
    std::vector<Hypothesis> hypotheses;  // Best first, and never empty.
    std::vector<float> choice_log_probs;
    size_t prefix_size = 0;  // How many tokens of each hypothesis the search was given.
};

// Throws if an option is out of range.
void check_search_options(const unity_options& options);
// Throws if no token could follow the prefix.
void check_room_after(int64_t prefix_size, const unity_options& options);

// Several searches that take their steps together. Another may join them between two steps. Each
// gets the `n_best` results that it would get alone.
class Searches {
  public:
    // `special` and `options` must outlive this, and `options.max_seq_len` must be set.
    Searches(const SpecialTokens& special, const unity_options& options);
    ~Searches();

    size_t size() const { return running_.size(); }
    int64_t num_source_tokens() const { return num_source_tokens_; }
    bool has_stepped() const { return has_stepped_; }

    void add(const Prompt& prompt, size_t id) { add(prompt, id, special_, options_); }
    // Adds a search with rules of its own, which must outlive it.
    void add(const Prompt& prompt, size_t id, const SpecialTokens& special,
             const unity_options& options);
    // Takes one step of each search. Returns the id and the result of each that has ended.
    // If one has no token left to write, its error goes to `on_dead_end`, or else is thrown.
    std::vector<std::pair<size_t, SearchResult>> step(
        Scorer& scorer, const std::function<void(size_t id, const Error&)>& on_dead_end = {});

  private:
    class Search;

    const SpecialTokens& special_;
    const unity_options& options_;
    std::vector<std::unique_ptr<Search>> running_;
    int32_t next_parent_ = 0;
    int64_t num_source_tokens_ = 0;
    bool has_stepped_ = false;
};

// Searches from each prompt to its end, and returns the results in the order of the prompts.
std::vector<SearchResult> beam_search(Scorer& scorer, const std::vector<Prompt>& prompts,
                                      const SpecialTokens& special, const unity_options& options);

}  // namespace unity
