// Decides how many tokens to draft, from how many were accepted and from the models' sizes.
//
// It reads no clock, so a run always makes the same choices. A cost is a time, measured as the
// number of bytes of memory that could be read in that time.
#pragma once

#include <cstdint>

namespace unity {

struct PassCost {
    double fixed = 0;    // The cost of reading the weights once.
    double per_row = 0;  // The cost of the arithmetic for each token.

    static PassCost of_weights(double num_weights, double num_bytes);
    double of(double num_rows) const { return fixed + num_rows * per_row; }
};

// The sequences that could take proposals in the next pass.
struct DraftChance {
    int64_t num_sequences = 0;
    int64_t limit = 0;           // The most proposals that any may have.
    int64_t room = 0;            // The tokens that they may still generate, together.
    int64_t backlog = 0;         // The tokens that the draft must catch up on, together.
    int64_t backlog_passes = 0;  // The extra passes that those take.
};

class DraftBudget {
  public:
    DraftBudget(PassCost model, PassCost draft) : model_(model), draft_(draft) {}

    // Returns how many tokens to propose for each sequence, which may be none.
    int64_t choose(const DraftChance& chance);

    // These three tell it of work that was done.
    void note_model_pass(int64_t num_rows, int64_t num_proposals);
    void note_draft_pass(int64_t num_rows) { credit_ -= draft_.of(num_rows); }
    void note_check(int64_t num_proposed, int64_t num_accepted, int64_t num_sequences);

  private:
    double extra_cost(const DraftChance& chance, int64_t length) const;
    double backlog_cost(const DraftChance& chance) const;
    int64_t best_length(const DraftChance& chance, double acceptance) const;
    bool is_time_to_try(const DraftChance& chance);

    const PassCost model_, draft_;
    // What drafting may still waste: a share of the model's own work, plus all that it has saved.
    double credit_ = 0;
    // Counts of recent proposals. Those after a draft's first wrong one are not judged. The counts
    // start from a hopeful guess.
    double num_right_ = 1.5, num_judged_ = 2;
    bool has_tried_ = false, was_all_accepted_ = false;
    int64_t passes_waited_ = 0, pause_ = 2;
};

}  // namespace unity
