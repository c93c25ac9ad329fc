#include "tasks/generate/draft_budget.h"

#include <algorithm>

namespace unity {
namespace {

// The share of the model's work that drafts may waste. The aim is to waste at most 10%, and this
// leaves a margin for errors in the costs.
constexpr double allowance = 0.07;
// The allowance for this many future tokens may be spent early. Otherwise a draft could never
// start.
constexpr int64_t advance_tokens = 64;
// The counts of accepted proposals fade by this factor with each draft.
constexpr double persistence = 0.9;
constexpr int64_t longest_pause = 64;

}  // namespace

// The factors are fitted to MPT's speeds on a CPU, in q8_0 and q4_0. Unpacking a weight takes time
// besides reading it, and no type multiplies much faster than one of eight bits.
PassCost PassCost::of_weights(double num_weights, double num_bytes) {
    return {num_bytes + 0.3 * num_weights, 0.2 * std::max(num_weights, num_bytes)};
}

int64_t DraftBudget::choose(const DraftChance& chance) {
    if (chance.num_sequences == 0) return 0;
    int64_t length = best_length(chance, num_right_ / num_judged_);
    const bool is_trial = length == 0 && is_time_to_try(chance);
    if (is_trial) length = 1;

    // Even if every proposal is wrong, the waste must stay within the allowance.
    const double passes_ahead =
        std::min<double>(advance_tokens, 1 + double(chance.room) / chance.num_sequences);
    const double available =
        credit_ - backlog_cost(chance) + allowance * passes_ahead * model_.of(chance.num_sequences);
    while (length > 0 && extra_cost(chance, length) > available) --length;
    if (length == 0) return 0;

    pause_ = is_trial ? std::min(2 * pause_, longest_pause) : 2;
    passes_waited_ = 0;
    has_tried_ = true;
    was_all_accepted_ = true;
    num_right_ *= persistence;
    num_judged_ *= persistence;
    return length;
}

void DraftBudget::note_model_pass(int64_t num_rows, int64_t num_proposals) {
    credit_ += allowance * model_.of(num_rows - num_proposals) - num_proposals * model_.per_row;
}

void DraftBudget::note_check(int64_t num_proposed, int64_t num_accepted, int64_t num_sequences) {
    // Without a draft, each of these tokens would have taken its share of another pass.
    credit_ += (1 + allowance) * num_accepted * model_.of(num_sequences) / num_sequences;
    const bool has_missed = num_accepted < num_proposed;
    num_right_ += num_accepted;
    num_judged_ += has_missed ? num_accepted + 1 : num_accepted;
    if (has_missed) was_all_accepted_ = false;
}

// Returns what it adds to the cost of a pass to draft and check `length` tokens for each sequence.
double DraftBudget::extra_cost(const DraftChance& chance, int64_t length) const {
    return length * (draft_.of(chance.num_sequences) + chance.num_sequences * model_.per_row);
}

double DraftBudget::backlog_cost(const DraftChance& chance) const {
    return chance.backlog * draft_.per_row + chance.backlog_passes * draft_.fixed;
}

// Returns the length of draft at which the rest of the text is expected to cost least.
int64_t DraftBudget::best_length(const DraftChance& chance, double acceptance) const {
    const double plain_pass = model_.of(chance.num_sequences);
    const double plain_passes_left = double(chance.room) / chance.num_sequences;
    double least_cost = plain_passes_left * plain_pass;
    double tokens_per_pass = 1, all_accepted = 1;
    int64_t best = 0;
    for (int64_t length = 1; length <= chance.limit; ++length) {
        all_accepted *= acceptance;
        tokens_per_pass += all_accepted;
        // If all are accepted, the draft has yet to read the last of them.
        const double catching_up = all_accepted * chance.num_sequences * draft_.per_row;
        const double pass = plain_pass + extra_cost(chance, length) + catching_up;
        const double cost = backlog_cost(chance) + plain_passes_left / tokens_per_pass * pass;
        if (cost < least_cost) {
            least_cost = cost;
            best = length;
        }
    }
    return best;
}

// A text can become easier, so a draft that does not pay is tried again after ever longer pauses.
// One that could not pay even if it were always right is tried only once, to report its acceptance.
bool DraftBudget::is_time_to_try(const DraftChance& chance) {
    if (!has_tried_) return true;
    if (best_length(chance, 1) == 0) return false;
    if (was_all_accepted_) return true;
    ++passes_waited_;
    return passes_waited_ > pause_;
}

}  // namespace unity
