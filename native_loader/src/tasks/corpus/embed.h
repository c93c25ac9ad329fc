// An encoder's hidden states, for texts or for a recording.
#pragma once

#include <string_view>
#include <vector>

#include "tasks/engine.h"
#include "tasks/failures.h"

namespace unity {

struct Embedded {
    std::vector<float> values;  // A row of `dim` for each position, or one if they are pooled.
    int64_t dim = 0;
    bool is_truncated = false;
    bool has_unknown = false;
};

// These two check the options, and return the width of the embeddings.
int64_t text_embedding_size(const Network& model, const Lexicon& lexicon,
                            const unity_embed_options& options);
int64_t speech_embedding_size(const Network& model, const unity_embed_options& options);

std::vector<Embedded> embed_texts(const Engine& engine, const Texts& texts,
                                  const unity_embed_options& options, Failures& failures);

Embedded embed_audio(const Network& model, Executor& executor, const float* samples,
                     size_t num_samples, const unity_embed_options& options);

}  // namespace unity
