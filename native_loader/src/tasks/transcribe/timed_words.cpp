#include "tasks/transcribe/timed_words.h"

#include <algorithm>
#include <utility>

#include "audio/filterbank.h"
#include "base/unicode.h"

namespace unity {
namespace {

// Alignment gives each pause to a word beside it. One of this many frames is taken away again, so
// that no subtitle stands over silence.
constexpr int64_t min_trimmed_pause = 60;
constexpr int64_t min_trimmed_margin = 25;  // The same, for the quiet that starts a window.
// A word that lasts longer has been given music or noise, and is cut to the second length.
constexpr int64_t max_word_frames = 250, cut_word_frames = 70;

bool joins_words(const Language& language) {
    // These put spaces between sentences, but not between words.
    constexpr std::string_view scripts[] = {"Thai", "Laoo", "Khmr", "Mymr", "Tibt"};
    return !uses_spaces(language.code) ||
           std::count(std::begin(scripts), std::end(scripts), language.tag.script);
}

// Returns the index of the first token of each word, and last the number of tokens.
std::vector<size_t> word_starts(const Tokens& tokens, const Tokenizer& tokenizer, bool is_joined) {
    std::vector<size_t> starts;
    std::string word;
    for (size_t i = 0; i < tokens.size(); ++i) {
        const std::string bytes = tokenizer.bytes_of(tokens[i]);
        bool is_new = i == 0 || tokenizer.starts_word(tokens[i]);
        if (is_joined && !is_new && !bytes.empty() && !unfinished_length(word)) {
            const char32_t first = to_code_points(repair_utf8(bytes))[0];
            const bool is_unfinished = unfinished_length(bytes) == bytes.size();
            // Punctuation and Latin words stay with what they follow.
            is_new = is_unfinished || (first > 0x7f && is_letter(first));
        }
        if (is_new) {
            starts.push_back(i);
            word.clear();
        }
        word += bytes;
    }
    starts.push_back(tokens.size());
    return starts;
}

// Returns the span without long pauses at its ends. A long pause inside it leaves the side that has
// more sound. Both are in frames.
std::pair<int64_t, int64_t> without_pauses(int64_t start, int64_t end, const Loudness& loudness) {
    std::pair best{start, end};
    int64_t most = 0, first = start, num_active = 0;
    const auto close = [&](int64_t last) {
        if (num_active > most) best = {first, last};
        most = std::max(most, std::exchange(num_active, 0));
    };
    for (int64_t frame = start; frame < end;) {
        const int64_t quiet = std::min(end, loudness.find(false, frame));
        num_active += quiet - frame;
        frame = std::min(end, loudness.find(true, quiet));
        if (frame - quiet < (quiet ? min_trimmed_pause : min_trimmed_margin)) continue;
        close(std::min(quiet + loudness.trail, frame));
        first = std::max(quiet, frame - loudness.lead);
    }
    close(end);
    return best;
}

}  // namespace

TimedTokens TimedTokens::without_first(size_t count) const {
    return {{tokens.begin() + count, tokens.end()},
            {log_probs.begin() + count, log_probs.end()},
            {starts.begin() + count, starts.end()},
            {focus.begin() + count, focus.end()}};
}

std::vector<Word> timed_words(const TimedTokens& written, const Tokenizer& tokenizer,
                              const Language& language, const Clip& clip,
                              const Loudness& loudness) {
    constexpr int64_t hop = Filterbank::hop_samples;
    const auto seconds = [&](int64_t frame) {
        return static_cast<double>(clip.start_sample + frame * hop) / Filterbank::sample_rate;
    };
    const std::vector<size_t> starts =
        word_starts(written.tokens, tokenizer, joins_words(language));
    const auto tokens = written.tokens.begin();
    std::vector<Word> words;
    for (size_t w = 0; w + 1 < starts.size(); ++w) {
        const size_t first = starts[w], end = starts[w + 1];
        std::optional<Word> word = word_of(tokenizer.decode({tokens + first, tokens + end}),
                                           &written.log_probs[first], end - first);
        if (!word) continue;
        auto [from, to] =
            without_pauses(written.starts[first] / hop, written.starts[end] / hop, loudness);
        if (to - from > max_word_frames) {
            // Such sound comes before the first word of a phrase, or after the last.
            const bool is_in_first_token = written.starts[first + 1] / hop > (from + to) / 2;
            const bool starts_phrase =
                words.empty() || !is_word_character(to_code_points(words.back().text).back());
            if (is_in_first_token && starts_phrase) {
                from = to - cut_word_frames;
            } else {
                to = from + cut_word_frames;
            }
        }
        word->start_seconds = seconds(from);
        word->end_seconds = seconds(to);
        words.push_back(std::move(*word));
    }
    return words;
}

}  // namespace unity
