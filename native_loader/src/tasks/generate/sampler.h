#pragma once

#include "text/tokenizer.h"
#include "unity.h"

namespace unity {

// Returns the token that follows `tokens`. It adds noise to each candidate's score and takes the
// best (the Gumbel-max trick). That noise depends only on the seed, the position and the candidate.
// A draft that samples with the same seed therefore tends to pick the same token, and the output
// does not depend on what was drafted.
int32_t sample(const float* logits, int64_t size, const Tokens& tokens, uint64_t seed,
               const unity_generate_options& options);

}  // namespace unity
