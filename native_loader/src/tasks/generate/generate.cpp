#include "tasks/generate/generate.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <random>
#include <utility>

#include "base/unicode.h"
#include "compute/scores.h"
#include "search/loops.h"
#include "tasks/generate/drafts.h"
#include "tasks/generate/sampler.h"

namespace unity {
namespace {

constexpr size_t max_active = 16;
constexpr int64_t max_context = 1 << 20, max_batch_size = 4096;

struct Continuation {
    Continuation(size_t number, Generation& output) : index(number), result(output) {}

    size_t index;
    Generation& result;
    Memory memory, draft_memory;
    Tokens proposals;
    std::string unfinished;  // The first bytes of a character that is not yet complete.
    int64_t confident_steps = 0;
    LoopTracker loops;
    bool has_stopped = false;

    int64_t num_generated() const { return result.tokens.size() - result.num_prompt_tokens; }
};

void check_options(const unity_generate_options& o, const Writer& writer) {
    check_range("max_tokens", o.max_tokens, 0, INT32_MAX);
    check_range<int64_t>("max_seq_len", o.max_seq_len, 0, INT32_MAX);
    check_range<int64_t>("no_repeat_ngram", o.no_repeat_ngram, 0, INT32_MAX);
    check_range("temperature", o.temperature, 0.f, 1e6f);
    check_range("top_k", o.top_k, 0, INT32_MAX);
    check_range("top_p", o.top_p, 0.f, 1.f);
    check_range("repeat_penalty", o.repeat_penalty, 1e-3f, 1e3f);
    check_range("repeat_last_n", o.repeat_last_n, -1, INT32_MAX);
    check_range<int64_t>("context", o.context, 0, max_context);
    check_range<int64_t>("batch_size", o.batch_size, 1, max_batch_size);
    check_range("early_stop_window", o.early_stop_window, 0, INT32_MAX);
    check_range("early_stop_threshold", o.early_stop_threshold, 0.f, 1.f);
    check_range("draft_tokens", o.draft_tokens, 1, 64);
    const bool ways[] = {writer.draft != nullptr, o.lookup, o.draft_head != nullptr};
    if (std::count(std::begin(ways), std::end(ways), true) > 1) {
        bad_input("choose one way of drafting");
    }
}

// Each pass reads some more of a prompt, or checks a sequence's last token and its proposals.
class Batch {
  public:
    Batch(const Writer& writer, const unity_generate_options& options)
        : writer_(writer),
          options_(options),
          drafting_(writer.model.cost, writer.draft ? writer.draft->cost : PassCost{}) {}

    void run(std::vector<Generation>& results) {
        for (size_t next = 0; next < results.size() || !active_.empty();) {
            for (; next < results.size() && active_.size() < max_active; ++next) {
                const Continuation& added = active_.emplace_back(next, results[next]);
                if (room(added) == 0) active_.pop_back();
            }
            if (!active_.empty()) step();
            active_.remove_if([](const Continuation& each) { return each.has_stopped; });
            propose();
        }
    }

  private:
    // Returns how many more tokens the sequence may generate.
    int64_t room(const Continuation& s) const {
        return std::min<int64_t>(options_.max_tokens - s.num_generated(),
                                 options_.context - int64_t(s.result.tokens.size()));
    }

    size_t proposal_limit(const Continuation& s) const {
        return s.num_generated() ? std::clamp<int64_t>(room(s) - 1, 0, options_.draft_tokens) : 0;
    }

    void step() {
        std::vector<LanguageModel::Feed> feeds;
        std::vector<Continuation*> fed;
        int64_t budget = options_.batch_size, num_rows = 0, num_proposals = 0;
        for (Continuation& s : active_) {
            const int64_t unread = s.result.tokens.size() - s.memory.size;
            const int64_t count = s.num_generated() ? unread : std::min(unread, budget);
            if (count == 0) continue;
            if (!s.num_generated()) budget -= count;
            const auto first = s.result.tokens.begin() + s.memory.size;
            Tokens tokens(first, first + count);
            tokens.insert(tokens.end(), s.proposals.begin(), s.proposals.end());
            num_rows += tokens.size();
            num_proposals += s.proposals.size();
            feeds.push_back({&s.memory, std::move(tokens),
                             count == unread ? int64_t(1 + s.proposals.size()) : 0});
            fed.push_back(&s);
        }
        auto [hidden, logits] = writer_.model.read(feeds);
        drafting_.note_model_pass(num_rows, num_proposals);
        std::vector<unity_checked_rows> checked;
        for (size_t i = 0; i < fed.size(); ++i) {
            const bool is_prompt = !fed[i]->num_generated();
            const int32_t accepted = feeds[i].num_scored ? check(*fed[i], logits, fed.size()) : 0;
            logits += feeds[i].num_scored * writer_.model.vocabulary_size();
            auto state = is_prompt ? UNITY_READING_PROMPT : UNITY_GENERATING;
            if (fed[i]->has_stopped) state = UNITY_JUST_STOPPED;
            checked.push_back({state, int32_t(feeds[i].tokens.size()), accepted});
        }
        if (options_.draft_head) ask_head(fed, checked, hidden, num_rows);
    }

    // Samples tokens for as long as they match the proposals. Returns how many rows of logits it
    // used.
    int32_t check(Continuation& s, const float* logits, int64_t num_in_pass) {
        const int64_t size = writer_.model.vocabulary_size();
        const Tokens proposals = std::exchange(s.proposals, {});
        size_t row = 0;
        for (;; ++row, logits += size) {
            const int32_t token = sample(logits, size, s.result.tokens, seed_of(s), options_);
            append(s, token, select_scores(logits, size, {0, 0, 1, {token}}).wanted[0]);
            const bool is_proposed = row < proposals.size() && token == proposals[row];
            if (is_proposed) ++s.result.num_accepted;
            if (!is_proposed || s.has_stopped) break;
        }
        s.result.num_drafted += proposals.size();
        // A proposal after the end of a text was neither right nor wrong.
        drafting_.note_check(s.has_stopped ? row : proposals.size(), row, num_in_pass);
        s.memory.size = s.result.tokens.size() - 1;
        s.draft_memory.size = std::min(s.draft_memory.size, s.memory.size);
        return row + 1;
    }

    void append(Continuation& s, int32_t token, float log_prob) {
        Generation& result = s.result;
        result.tokens.push_back(token);
        result.step_scores.push_back(log_prob);
        s.confident_steps =
            std::exp(log_prob) > options_.early_stop_threshold ? s.confident_steps + 1 : 0;
        s.loops.push(&result.tokens[result.num_prompt_tokens], s.num_generated());
        const bool is_end_token = std::count(writer_.ends.begin(), writer_.ends.end(), token);
        const bool is_too_confident =
            options_.early_stop_window && s.confident_steps >= options_.early_stop_window;
        const bool is_looping = options_.stop_loops && s.loops.length() >= LoopTracker::min_length;
        if (is_end_token && !options_.ignore_eos) {
            result.stop_reason = UNITY_STOP_EOS;
        } else if (is_too_confident || is_looping) {
            result.stop_reason = UNITY_STOP_REPETITION;
        }
        s.has_stopped = result.stop_reason != UNITY_STOP_LENGTH || room(s) == 0;

        s.unfinished += writer_.tokenizer.bytes_of(token);
        const size_t whole =
            s.unfinished.size() - (s.has_stopped ? 0 : unfinished_length(s.unfinished));
        const std::string text = repair_utf8(s.unfinished.substr(0, whole));
        s.unfinished.erase(0, whole);
        result.text += text;
        if (options_.on_text && !text.empty() &&
            !options_.on_text(options_.user, s.index, text.c_str())) {
            throw Error(UNITY_CANCELLED, "on_text asked to stop");
        }
    }

    DraftChance draft_chance() const {
        DraftChance chance;
        for (const Continuation& s : active_) {
            const int64_t limit = proposal_limit(s);
            if (limit == 0) continue;
            ++chance.num_sequences;
            chance.limit = std::max(chance.limit, limit);
            chance.room += room(s);
            const int64_t backlog = s.memory.size - s.draft_memory.size;
            chance.backlog += backlog;
            chance.backlog_passes = std::max(chance.backlog_passes, backlog / options_.batch_size);
        }
        return chance;
    }

    void propose() {
        if (!writer_.draft && !options_.lookup) return;
        const size_t length = drafting_.choose(draft_chance());
        if (length == 0) return;
        std::vector<Draft> drafts;
        for (Continuation& s : active_) {
            const size_t limit = std::min(length, proposal_limit(s));
            drafts.push_back({&s.result.tokens, &s.draft_memory, seed_of(s), limit, s.proposals});
        }
        if (writer_.draft) {
            draft_with_model(*writer_.draft, drafts, options_, drafting_);
        } else {
            std::for_each(drafts.begin(), drafts.end(), draft_by_lookup);
        }
    }

    void ask_head(const std::vector<Continuation*>& fed,
                  const std::vector<unity_checked_rows>& checked, const float* hidden,
                  int64_t num_rows) {
        const int64_t width = writer_.model.model_dim();
        std::vector<float> kept(num_rows * width);
        gather_rows(checked, hidden, num_rows, width, kept.data());
        const float* next_rows = kept.data();
        for (size_t i = 0; i < fed.size(); ++i) {
            const float* rows = next_rows;
            next_rows += rows_kept(checked[i]) * width;
            Continuation& s = *fed[i];
            if (s.has_stopped) continue;
            s.proposals.resize(proposal_limit(s));
            const unity_draft_step step{s.index, s.result.tokens.data(), s.result.tokens.size(),
                                        rows,    rows_kept(checked[i]),  width};
            const int32_t count =
                options_.draft_head(options_.user, &step, s.proposals.data(), s.proposals.size());
            if (count < 0) throw Error(UNITY_CANCELLED, "the draft head failed");
            s.proposals.resize(std::min<size_t>(count, s.proposals.size()));
            writer_.model.check_ids(s.proposals);
        }
    }

    uint64_t seed_of(const Continuation& s) const { return uint64_t(options_.seed) + s.index; }

    const Writer& writer_;
    const unity_generate_options& options_;
    DraftBudget drafting_;
    std::list<Continuation> active_;
};

}  // namespace

std::vector<Generation> generate(const Writer& writer, const std::vector<Tokens>& prompts,
                                 unity_generate_options options) {
    check_options(options, writer);
    if (!options.context) options.context = writer.model.trained_context;
    const bool is_limited = options.max_seq_len && options.max_seq_len < options.context;
    if (is_limited) options.context = options.max_seq_len;
    if (options.seed < 0) options.seed = std::random_device()();
    std::vector<Generation> results;
    for (const Tokens& prompt : prompts) {
        Generation& result = results.emplace_back();
        result.tokens = prompt.empty() && !writer.ends.empty() ? Tokens{writer.ends[0]} : prompt;
        result.num_prompt_tokens = result.tokens.size();
        writer.model.check_ids(result.tokens);
        if (result.tokens.empty())
            bad_input("a prompt is empty, and the model has no token to start from");
        if (result.tokens.size() >= size_t(options.context)) {
            bad_input("a prompt of ", result.tokens.size(), " tokens leaves no room ",
                      is_limited ? "within a length of " : "in a context of ", options.context,
                      "; shorten it, or ", is_limited ? "pass --max-tokens" : "raise the context");
        }
    }
    Batch(writer, options).run(results);
    return results;
}

unity_perplexity_result perplexity(const LanguageModel& model, const Tokens& tokens,
                                   int64_t context, int64_t batch_size) {
    if (!context) context = std::min<int64_t>(512, model.trained_context);
    check_range<int64_t>("context", context, 3, max_context);
    check_range<int64_t>("batch_size", batch_size, 1, max_batch_size);
    const int64_t num_chunks = tokens.size() / context;
    const int64_t first_scored = std::min<int64_t>(512, context / 2);
    if (!num_chunks)
        bad_input("the text has ", tokens.size(), " tokens, but one chunk needs ", context,
                  "; give more text, or a smaller context");
    model.check_ids(tokens);
    const int64_t size = model.vocabulary_size();
    const int64_t num_scored = num_chunks * (context - 1 - first_scored);
    double total = 0;
    for (int64_t chunk = 0; chunk < num_chunks; ++chunk) {
        const int32_t* start = &tokens[chunk * context];
        Memory memory;  // Each `read` advances its size.
        while (memory.size < context - 1) {
            const int64_t end = std::min(memory.size + batch_size, context - 1);
            const int64_t first = std::clamp(first_scored, memory.size, end);
            const float* logits =
                model.read({{&memory, {start + memory.size, start + end}, end - first}}).logits;
            for (int64_t i = first; i < end; ++i, logits += size)
                total -= select_scores(logits, size, {0, 0, 1, {start[i + 1]}}).wanted[0];
        }
    }
    check_output_is_finite(!std::isnan(total));
    return {std::exp(total / num_scored), int64_t(tokens.size()), num_scored, context};
}

}  // namespace unity
