#pragma once

#include "text/tokenizer.h"
#include "unity.h"

namespace unity {

// Picks the token that follows `tokens`. The noise depends only on the seed, the position and the
// candidate (the Gumbel-max trick). So a draft that samples with the same seed tends to pick the
// same token, and the output does not depend on what was drafted.
int32_t sample(const float* logits, int64_t size, const Tokens& tokens, uint64_t seed,
               const unity_generate_options& options);

}  // namespace unity
