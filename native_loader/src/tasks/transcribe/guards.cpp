#include "tasks/transcribe/guards.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "audio/filterbank.h"
#include "search/loops.h"

namespace unity {
namespace {

constexpr int64_t one_frame = Filterbank::hop_samples;

constexpr float min_focus = 0.15f, min_focus_if_unlikely = 0.22f, likely_no_speech = 0.5f;
constexpr float guessed_token = -2;
// The first token is unlikely if the model would rather write a banned one, as in "[Music]".
constexpr float doubtful_language = 0.8f, doubtful_first_token = -2, doubtful_token = -0.7f;
constexpr size_t min_fluent_tokens = 3;
constexpr float halting_token = -1;

// No token is spoken over this much sound. A translation follows the sound more loosely.
constexpr int64_t max_token_frames = 180, max_translated_token_frames = 600;
// Nobody says this many tokens in so short a time.
constexpr size_t piled_tokens = 12;
constexpr int64_t piled_samples = Filterbank::sample_rate / 5;
// A pause is judged by the mean level of this many frames.
constexpr int64_t pause_frames = 15;

// Returns the longest run that ends at `end`, and that came earlier too.
size_t repeated_length(const Tokens& tokens, size_t end) {
    size_t longest = 0;
    for (size_t earlier = 1; earlier < end; ++earlier) {
        size_t length = 0;
        while (length < earlier && tokens[earlier - 1 - length] == tokens[end - 1 - length])
            ++length;
        longest = std::max(longest, length);
    }
    return longest;
}

}  // namespace

// Whisper's own test is for a high probability of no speech, but it gives music as little as 0.01.
// Focus tells the two apart. It depends on which heads align, so the model must have doubts too.
bool is_invented(const TimedTokens& written, std::optional<size_t> loop, float no_speech,
                 float language) {
    // A loop after real speech would hide that speech's focus.
    const size_t size =
        std::min(written.tokens.size(), std::max(loop.value_or(SIZE_MAX), piled_tokens));
    if (size == 0) return true;
    const auto mean = [&](const std::vector<float>& values) {
        return std::accumulate(values.begin(), values.begin() + size, 0.f) / size;
    };
    if (no_speech > likely_no_speech) {
        // A brief noise draws attention as a word does, but the model can only guess which.
        return mean(written.focus) < min_focus_if_unlikely ||
               mean(written.log_probs) < guessed_token;
    }
    const bool has_doubts = loop || language < doubtful_language ||
                            written.log_probs[0] < doubtful_first_token ||
                            mean(written.log_probs) < doubtful_token;
    return has_doubts && mean(written.focus) < min_focus;
}

bool is_fluent(const TimedTokens& written, std::optional<size_t> loop, float no_speech) {
    const std::vector<float>& log_probs = written.log_probs;
    if (loop || log_probs.size() < min_fluent_tokens || no_speech > likely_no_speech) return false;
    const float mean = std::accumulate(log_probs.begin(), log_probs.end(), 0.f) / log_probs.size();
    return log_probs[0] >= doubtful_first_token && mean >= halting_token;
}

std::optional<size_t> find_loop(const TimedTokens& written, unity_stop_reason stop_reason) {
    const Tokens& tokens = written.tokens;
    if (stop_reason == UNITY_STOP_REPETITION) {
        return tokens.size() - repeated_length(tokens, tokens.size());
    }
    // A sentence that comes only twice is a loop if there is no sound for one of the two.
    for (size_t end = piled_tokens; end <= tokens.size(); ++end) {
        if (written.starts[end] - written.starts[end - piled_tokens] > piled_samples) continue;
        for (size_t later = end; later <= tokens.size(); ++later) {
            const size_t length = repeated_length(tokens, later);
            if (length >= piled_tokens) return later - length;
        }
        break;
    }
    return std::nullopt;
}

bool stutters(const TimedTokens& written) {
    return longest_loop(written.tokens) >= LoopTracker::min_length / 2;
}

std::optional<SampleRange> find_gap(const TimedTokens& written, const Loudness& loudness,
                                    bool is_translated) {
    const auto active = loudness.is_active.begin();
    int64_t most = is_translated ? max_translated_token_frames : max_token_frames;
    std::optional<SampleRange> gap;
    for (size_t i = 0; i < written.starts.size(); ++i) {
        const int64_t start = written.starts[i] / one_frame;
        const bool is_last = i + 1 == written.starts.size();
        const int64_t end = is_last ? loudness.size() : written.starts[i + 1] / one_frame;
        const int64_t num_active = std::count(active + start, active + end, true);
        if (num_active > most) gap = {start * one_frame, end * one_frame};
        most = std::max(most, num_active);
    }
    return gap;
}

int64_t quietest_near(int64_t wanted, int64_t reach, const Loudness& loudness) {
    const auto level_at = [&](int64_t middle) {
        const int64_t first = std::max<int64_t>(0, middle - pause_frames / 2);
        const int64_t end = std::min(loudness.size(), first + pause_frames);
        return std::accumulate(&loudness.levels[first], &loudness.levels[first] + (end - first),
                               0.f) /
               (end - first);
    };
    const int64_t last = std::min(loudness.size() - 1, (wanted + reach) / one_frame);
    int64_t best = std::clamp<int64_t>((wanted - reach) / one_frame, 1, last);
    for (int64_t each = best + 1; each <= last; ++each) {
        if (level_at(each) < level_at(best)) best = each;
    }
    return best * one_frame;
}

}  // namespace unity
