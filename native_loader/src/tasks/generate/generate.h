#pragma once

#include "tasks/generate/language_model.h"
#include "unity.h"

namespace unity {

// The result for one prompt. `unity_generation` describes its fields.
struct Generation {
    std::string text;
    Tokens tokens;
    size_t num_prompt_tokens = 0;
    std::vector<float> step_scores;
    unity_stop_reason stop_reason = UNITY_STOP_LENGTH;
    int64_t num_drafted = 0;
    int64_t num_accepted = 0;
};

struct Writer {
    const LanguageModel& model;
    const LanguageModel* draft;  // Or null.
    const Tokenizer& tokenizer;
    const Tokens& ends;
};

std::vector<Generation> generate(const Writer& writer, const std::vector<Tokens>& prompts,
                                 unity_generate_options options);

// Returns the perplexity over whole chunks of `context` tokens. In each chunk, only the predictions
// from position min(512, context / 2) onwards are scored.
unity_perplexity_result perplexity(const LanguageModel& model, const Tokens& tokens,
                                   int64_t context, int64_t batch_size);

}  // namespace unity
