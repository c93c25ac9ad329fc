#include "tasks/generate/drafts.h"

#include <algorithm>
#include <cstring>

#include "tasks/generate/sampler.h"

namespace unity {

void draft_by_lookup(Draft& draft) {
    const Tokens& tokens = *draft.tokens;
    for (const size_t n : {3, 2}) {
        if (tokens.size() <= n) continue;
        const auto found =
            std::find_end(tokens.begin(), tokens.end() - 1, tokens.end() - n, tokens.end());
        if (found == tokens.end() - 1) continue;
        const size_t start = found - tokens.begin() + n, period = tokens.size() - start;
        for (size_t i = 0; i < draft.limit; ++i)
            draft.proposals.push_back(tokens[start + i % period]);
        return;
    }
}

void draft_with_model(const LanguageModel& model, std::vector<Draft>& drafts,
                      const unity_generate_options& options, DraftBudget& budget) {
    std::vector<Tokens> sequences;
    for (const Draft& draft : drafts) sequences.push_back(*draft.tokens);
    while (true) {
        std::vector<LanguageModel::Feed> feeds;
        std::vector<size_t> scored;
        for (size_t i = 0; i < drafts.size(); ++i) {
            if (drafts[i].proposals.size() == drafts[i].limit) continue;
            const auto unread = sequences[i].begin() + drafts[i].memory->size;
            const bool is_last = sequences[i].end() - unread <= options.batch_size;
            const auto end = is_last ? sequences[i].end() : unread + options.batch_size;
            const int64_t num_scored = is_last ? 1 : 0;
            feeds.push_back({drafts[i].memory, {unread, end}, num_scored});
            if (is_last) scored.push_back(i);
        }
        if (feeds.empty()) return;
        int64_t num_rows = 0;
        for (const LanguageModel::Feed& feed : feeds) num_rows += feed.tokens.size();
        budget.note_draft_pass(num_rows);
        const float* logits = model.read(feeds).logits;
        for (const size_t i : scored) {
            sequences[i].push_back(
                sample(logits, model.vocabulary_size(), sequences[i], drafts[i].seed, options));
            drafts[i].proposals.push_back(sequences[i].back());
            logits += model.vocabulary_size();
        }
    }
}

int64_t rows_kept(const unity_checked_rows& sequence) {
    if (sequence.state == UNITY_READING_PROMPT) return sequence.num_rows;
    if (sequence.state == UNITY_GENERATING) return sequence.accepted;
    return 0;
}

int64_t gather_rows(const std::vector<unity_checked_rows>& sequences, const float* hidden,
                    int64_t num_rows, int64_t width, float* kept) {
    const auto consumed = [](const unity_checked_rows& each) {
        return each.state == UNITY_STOPPED_EARLIER ? 0 : each.num_rows;
    };
    int64_t total = 0, num_kept = 0;
    for (const unity_checked_rows& each : sequences) {
        check_range<int>("a state", each.state, UNITY_READING_PROMPT, UNITY_STOPPED_EARLIER);
        check_range("num_rows", consumed(each), 0, INT32_MAX);
        check_range<int64_t>("accepted", rows_kept(each), 0, consumed(each));
        total += consumed(each);
    }
    if (total != num_rows)
        bad_input("the sequences have ", total, " rows, but the array has ", num_rows);
    for (const unity_checked_rows& each : sequences) {
        if (rows_kept(each))
            std::memmove(kept + num_kept * width, hidden, rows_kept(each) * width * sizeof(float));
        num_kept += rows_kept(each);
        hidden += consumed(each) * width;
    }
    return num_kept;
}

}  // namespace unity
