// Ways to propose the next few tokens, which the model then checks in one pass.
#pragma once

#include "tasks/generate/language_model.h"
#include "unity.h"

namespace unity {

struct Draft {
    const Tokens* tokens;  // The sequence so far.
    Memory* memory;        // What the draft model remembers of it.
    uint64_t seed;
    size_t limit;
    Tokens& proposals;  // Empty at first.
};

// Finds the latest earlier occurrence of the sequence's last three tokens, or else of its last two,
// and proposes what followed there.
void draft_by_lookup(Draft& draft);

void draft_with_model(const LanguageModel& model, std::vector<Draft>& drafts,
                      const unity_generate_options& options, DraftBudget& budget);

// Copies the rows that are kept, as `unity_gather_rows` describes, and returns how many they are.
int64_t gather_rows(const std::vector<unity_checked_rows>& sequences, const float* hidden,
                    int64_t num_rows, int64_t width, float* kept);
int64_t rows_kept(const unity_checked_rows& sequence);

}  // namespace unity
