#include "tasks/transcribe/transcript.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace unity {
namespace {

constexpr int64_t samples_per_second = Filterbank::sample_rate;
// A window that is less sure of its language than this has that of the speech before it.
constexpr float sure_language = 0.8f;
// A faulty window is heard again in two parts, and so may they be. Each split doubles the work, so
// there are few for a model that loops in every part.
constexpr int max_splits_for_loop = 2, max_splits_for_doubt = 2, max_splits_for_stutter = 4;
constexpr int64_t min_split_samples = 3 * samples_per_second;
// A gap is heard without this much of each end, where the words beside it may be.
constexpr int64_t gap_margin = 2 * samples_per_second / 5;
constexpr size_t min_skipped_tokens = 3;
// A loop that splitting has not cured is tried again, at a higher temperature each time.
constexpr int max_hotter_tries = 2;

template <class T>
size_t index_of_largest(const std::vector<T>& values) {
    return std::max_element(values.begin(), values.end()) - values.begin();
}

// Returns the quietest sample in the middle half of a window.
int64_t middle_pause(const Window& window, const Loudness& loudness) {
    const int64_t size = window.clip.samples.size();
    return quietest_near(size / 2, size / 4, loudness);
}

}  // namespace

Transcript::Transcript(const Engine& engine, const WindowModel& model, const Recording& recording)
    : lexicon_(engine.lexicon),
      model_(model),
      recording_(recording),
      requests_(engine, recording.options),
      options_(requests_.options()),
      direction_(requests_.direction()),
      timeline_(lexicon_, direction_, recording.on_segment, requests_.warnings()),
      segmenter_(unless_cancelled(recording.read, engine.executor),
                 std::min<double>(options_.max_segment_seconds, seconds_of(model.window_samples())),
                 options_.min_pause, Segmenter::Aim::windows),
      heard_seconds_(lexicon_.languages.all().size()) {
    if (!options_.raw && model.window_samples() < samples_per_second) {
        bad_input("this model's window is under a second, so it runs only in raw mode");
    }
}

std::optional<Clip> Transcript::next_clip() {
    if (!options_.raw) return segmenter_.next();
    if (first_sample_ >= 0) return std::nullopt;
    Clip whole = read_whole(recording_.read, model_.window_samples());
    if (whole.samples.empty()) return std::nullopt;
    return whole;
}

std::optional<Window> Transcript::next_window() {
    if (!parts_.empty()) {
        Window part = std::move(parts_.front());
        parts_.pop_front();
        return part;
    }
    std::optional<Clip> clip = has_ended_ ? std::nullopt : next_clip();
    has_ended_ = !clip;
    if (!clip) return std::nullopt;
    if (first_sample_ < 0) first_sample_ = clip->start_sample;
    timeline_.expect(clip->start_sample);
    return Window{std::move(*clip)};
}

SearchRequest Transcript::request_for(const Window& window) const {
    if (window.num_searches == 0) return requests_.for_listening();
    return requests_.for_text(window, window.clip.start_sample == first_sample_);
}

bool Transcript::take(Window& window, SearchResult result) {
    if (window.num_searches++ > 0) return judge_text(window, std::move(result));
    std::vector<float>& log_probs = result.choice_log_probs;
    window.no_speech = lexicon_.marker("no_speech") < 0 ? 0 : std::exp(log_probs.back());
    log_probs.pop_back();
    choose_language(window, log_probs);
    return true;
}

// Whole windows come here in their order, whatever shares their batch.
void Transcript::choose_language(Window& window, const std::vector<float>& log_probs) {
    const std::vector<Language>& languages = lexicon_.languages.all();
    const size_t likeliest = index_of_largest(log_probs);
    std::vector<float>& probabilities = window.language_probabilities;
    for (const float each : log_probs)
        probabilities.push_back(std::exp(each - log_probs[likeliest]));
    const float total = std::accumulate(probabilities.begin(), probabilities.end(), 0.f);
    for (float& each : probabilities) each /= total;

    const bool is_sure = probabilities[likeliest] >= sure_language;
    if (window.num_splits == 0) {
        const size_t usual = index_of_largest(heard_seconds_);
        if (heard_seconds_[usual] > 0) window.language = &languages[usual];
        if (is_sure) heard_seconds_[likeliest] += seconds_of(window.clip.samples.size());
    }
    if (is_sure || !window.language) window.language = &languages[likeliest];
    if (direction_.source) window.language = direction_.source;
}

bool Transcript::judge_text(Window& window, SearchResult result) {
    Hypothesis& best = result.hypotheses[0];
    const size_t start_size = requests_.start_size();
    TimedTokens written = timed_tokens(best, window);
    // A user's prefix may repeat itself, so only what follows it can be a loop.
    const size_t num_given = result.prefix_size - start_size;
    const TimedTokens chosen = written.without_first(num_given);
    std::optional<size_t> loop = find_loop(chosen, best.stop_reason);
    if (loop) *loop += num_given;
    const std::vector<float>& languages = window.language_probabilities;
    const bool is_speech = options_.raw || !is_invented(written, loop, window.no_speech,
                                                        languages[index_of_largest(languages)]);
    const bool may_be_speech = is_speech || is_fluent(written, loop, window.no_speech);
    if (window.gapped) {
        judge_gap(*window.gapped, may_be_speech && written.tokens.size() >= min_skipped_tokens);
        return false;
    }

    const int64_t size = window.clip.samples.size();
    const Loudness loudness(window.clip.samples);
    if (!is_speech) {
        if (may_be_speech && size >= min_split_samples &&
            window.num_splits < max_splits_for_doubt) {
            split(window, middle_pause(window, loudness));
        } else {
            timeline_.settle(window, {});
        }
        return false;
    }

    const bool is_full = best.tokens.size() >= requests_.model_length();
    const bool is_cut = best.stop_reason == UNITY_STOP_LENGTH;
    const bool may_mend = !options_.raw && (!is_cut || is_full);  // Or the user has set that limit.
    const int max_splits = loop ? max_splits_for_loop : max_splits_for_stutter;
    const bool may_split = may_mend && size >= min_split_samples && window.num_splits < max_splits;
    if (may_split && (loop || is_cut || stutters(chosen))) {
        split(window, middle_pause(window, loudness));
        return false;
    }
    if (loop && !options_.raw) {
        if (window.num_searches <= max_hotter_tries + 1) return true;
        written.tokens.resize(*loop);
        best.tokens.resize(start_size + *loop);
        best.step_scores.resize(start_size + *loop);
        best.stop_reason = UNITY_STOP_REPETITION;
        result.hypotheses.resize(1);
    }

    const bool is_translated = direction_.target && direction_.target != window.language;
    const auto gap = may_mend && !loop ? find_gap(written, loudness, is_translated) : std::nullopt;
    std::vector<Output> outputs;
    for (Hypothesis& each : result.hypotheses) {
        if (outputs.size() == size_t(options_.n_best)) break;
        if (!outputs.empty()) written = timed_tokens(each, window);
        outputs.push_back(output_of(std::move(each), written, window, loudness));
    }
    if (gap) {
        listen_to_gap({std::move(window), std::move(outputs), *gap, loudness});
    } else {
        timeline_.settle(window, std::move(outputs));
    }
    return false;
}

void Transcript::listen_to_gap(GappedText gapped) {
    gapped.window.encoded = {};
    gapped.window.memory = nullptr;
    const auto& [start, samples] = gapped.window.clip;
    const int64_t first = gapped.gap.start + gap_margin, end = gapped.gap.end - gap_margin;
    Window gap{{start + first, {samples.begin() + first, samples.begin() + end}},
               gapped.window.num_splits + 1,
               gapped.window.language};
    gap.gapped = std::make_shared<GappedText>(std::move(gapped));
    parts_.push_back(std::move(gap));
}

void Transcript::judge_gap(GappedText& gapped, bool has_speech) {
    const Window& window = gapped.window;
    const int64_t size = window.clip.samples.size();
    if (!has_speech || size < min_split_samples) {
        if (has_speech) timeline_.note_skip(window.clip.start_sample + gapped.gap.start);
        return timeline_.settle(window, std::move(gapped.outputs));
    }
    // A model that skips again would do so after each cut at a gap, so later cuts halve the rest.
    const int64_t edge = gapped.gap.start > samples_per_second ? gapped.gap.start : gapped.gap.end;
    if (window.num_splits >= 2 || edge + samples_per_second > size) {
        return split(window, middle_pause(window, gapped.loudness));
    }
    split(window, quietest_near(edge, samples_per_second / 2, gapped.loudness));
}

TimedTokens Transcript::timed_tokens(const Hypothesis& hypothesis, const Window& window) const {
    const size_t first = requests_.start_size();
    const size_t end =
        hypothesis.tokens.size() - (hypothesis.tokens.back() == lexicon_.special.eos);
    Alignment aligned = model_.align(hypothesis, first, window.clip, window.encoded);
    return {{hypothesis.tokens.begin() + first, hypothesis.tokens.begin() + end},
            {hypothesis.step_scores.begin() + first, hypothesis.step_scores.begin() + end},
            std::move(aligned.starts),
            std::move(aligned.focus)};
}

void Transcript::split(const Window& window, int64_t cut) {
    const auto& [start, samples] = window.clip;
    for (Clip part : {Clip{start, {samples.begin(), samples.begin() + cut}},
                      Clip{start + cut, {samples.begin() + cut, samples.end()}}}) {
        timeline_.expect(part.start_sample);
        parts_.push_back({std::move(part), window.num_splits + 1, window.language});
    }
}

Output Transcript::output_of(Hypothesis hypothesis, const TimedTokens& written,
                             const Window& window, const Loudness& loudness) const {
    const Tokenizer& tokenizer = *lexicon_.target_tokenizer;
    const Language& language = direction_.target ? *direction_.target : *window.language;
    const auto drop_context = [&](auto& values) {
        values.erase(values.begin(), values.begin() + requests_.context_size());
    };
    drop_context(hypothesis.tokens);
    drop_context(hypothesis.step_scores);
    hypothesis.step_scores[0] = 0;
    hypothesis.trail = nullptr;
    return {std::move(hypothesis), without_outer_spaces(tokenizer.decode(written.tokens)),
            timed_words(written, tokenizer, language, window.clip, loudness)};
}

}  // namespace unity
