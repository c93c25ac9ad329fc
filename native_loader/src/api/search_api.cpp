#include "api/options.h"
#include "api/result.h"
#include "base/sizes.h"

using namespace unity;

namespace {

class CallbackScorer : public Scorer {
  public:
    explicit CallbackScorer(const unity_scorer& scorer) : scorer_(scorer) {}

    std::vector<Scores> step(const std::vector<Query>& queries) override {
        std::vector<int32_t> parents, tokens;
        for (const Query& query : queries) {
            parents.push_back(query.parent);
            tokens.push_back(query.token);
        }
        const int64_t size = scorer_.vocabulary_size;
        logits_.resize(checked_size(queries.size() * size));
        if (!scorer_.step(scorer_.user, parents.data(), tokens.data(), queries.size(),
                          logits_.data())) {
            throw Error(UNITY_CANCELLED, "the scorer failed");
        }
        std::vector<Scores> scores;
        for (const Query& query : queries) {
            scores.push_back(select_scores(&logits_[scores.size() * size], size, query));
        }
        return scores;
    }

  private:
    const unity_scorer& scorer_;
    std::vector<float> logits_;
};

Prompt to_prompt(const unity_prompt& prompt, int32_t last_token) {
    if (!prompt.prefix || !prompt.prefix_size) bad_input("a prefix must not be empty");
    const Tokens prefix(prompt.prefix, prompt.prefix + prompt.prefix_size);
    for (const int32_t token : prefix) check_range("a token id", token, 0, last_token);
    return {prefix, prompt.source_length, 0, {}};
}

}  // namespace

unity_status unity_search(const unity_scorer* scorer, const unity_prompt* prompts,
                          size_t num_prompts, const unity_options* options, unity_result** result) {
    return with_result(result, [&](unity_result& made) {
        required(required(scorer, "scorer")->step, "step");
        check_range("vocabulary_size", scorer->vocabulary_size, 1, 1 << 24);
        const int32_t last = scorer->vocabulary_size - 1;
        check_range("eos", scorer->eos, 0, last);
        check_range("unk", scorer->unk, -1, last);
        unity_options settings = completed(options, nullptr);
        check_search_options(settings);
        if (settings.ban || settings.glossary) {
            bad_input("ban and glossary need a model's vocabulary, which this search lacks");
        }
        if (!settings.max_seq_len) settings.max_seq_len = INT32_MAX;
        std::vector<Prompt> checked;
        for (size_t i = 0; i < num_prompts; ++i) {
            checked.push_back(to_prompt(required(prompts, "prompts")[i], last));
        }

        CallbackScorer callback(*scorer);
        for (auto& found :
             beam_search(callback, checked, {scorer->eos, scorer->pad, scorer->unk}, settings)) {
            Translation& translation = made.keep(Translation());
            std::vector<Output>& outputs = translation.segments.emplace_back().outputs;
            for (Hypothesis& each : found.hypotheses) outputs.push_back({std::move(each), "", {}});
            outputs.resize(std::min<size_t>(outputs.size(), settings.n_best));
            translation.join_segments();
            made.add(made.view_of(translation));
        }
    });
}
