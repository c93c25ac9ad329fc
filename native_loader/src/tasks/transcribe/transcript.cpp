#include "tasks/transcribe/transcript.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/unicode.h"

namespace unity {
namespace {

constexpr int64_t samples_per_second = Filterbank::sample_rate;
// A window that is less sure of its language than this has that of the speech before it.
constexpr float sure_language = 0.8f;
// A faulty window is heard again in two parts, and so may they be. Each split doubles the work, so
// there are few for a model that loops in every part.
constexpr int max_splits_for_loop = 2, max_splits_for_stutter = 4;
constexpr int64_t min_split_samples = 3 * samples_per_second;
// A gap is heard without this much of each end, where the words beside it may be.
constexpr int64_t gap_margin = 2 * samples_per_second / 5;
constexpr size_t min_skipped_tokens = 3;
// A loop that splitting has not cured is tried again, this much hotter each time.
constexpr int max_hotter_tries = 2;
constexpr float hotter = 0.4f;

double seconds_of(int64_t num_samples) {
    return static_cast<double>(num_samples) / samples_per_second;
}

template <class T>
size_t index_of_largest(const std::vector<T>& values) {
    return std::max_element(values.begin(), values.end()) - values.begin();
}

// Returns the tokens of a user's text, which is written as if a space came before it.
Tokens tokens_of(const char* text, const Tokenizer& tokenizer) {
    const std::string trimmed = without_outer_spaces(text ? text : "");
    return trimmed.empty() ? Tokens{} : tokenizer.encode(" " + trimmed);
}

// Adds to the tokens that are never written all those that are no text, such as times.
SpecialTokens for_text_alone(SpecialTokens special, const Tokenizer& tokenizer) {
    for (int32_t token = 0; size_t(token) < tokenizer.pieces().size(); ++token) {
        if (token != special.eos && !tokenizer.is_text(token))
            special.never_written.push_back(token);
    }
    std::sort(special.never_written.begin(), special.never_written.end());
    return special;
}

const unity_options& checked_for_windows(const unity_options& options) {
    check_range("max_segment_seconds", options.max_segment_seconds, 1.f, 60.f);
    check_range("min_pause", options.min_pause, 0.f, 60.f);
    check_range("temperature", options.temperature, 0.f, 2.f);
    if (options.glossary) {
        bad_input("a glossary finds its terms in text; for a recording, name them in the prompt");
    }
    if (options.tgt_langs) bad_input("a recording takes one target language at a time");
    if (options.speak) bad_input("this model cannot speak");
    return options;
}

}  // namespace

Transcript::Transcript(const Engine& engine, const WindowModel& model, const Recording& recording)
    : lexicon_(engine.lexicon),
      model_(model),
      recording_(recording),
      search_(engine, checked_for_windows(recording.options)),
      options_(search_.options()),
      listening_options_(options_),
      special_(options_.raw ? lexicon_.special
                            : for_text_alone(lexicon_.special, *lexicon_.target_tokenizer)),
      direction_(lexicon_.spoken_direction(options_.src_lang, options_.tgt_lang)),
      context_(tokens_of(options_.prompt, *lexicon_.target_tokenizer)),
      prefix_(tokens_of(options_.prefix, *lexicon_.target_tokenizer)),
      segmenter_(
          [&executor = engine.executor, &read = recording.read](float* samples, size_t capacity) {
              executor.check_cancelled();  // Hours of silence would reach no graph.
              return read(samples, capacity);
          },
          std::min<double>(options_.max_segment_seconds, seconds_of(model.window_samples())),
          options_.min_pause, Segmenter::Aim::windows),
      heard_seconds_(lexicon_.languages.all().size()),
      spoken_samples_(heard_seconds_) {
    if (heard_seconds_.empty()) bad_file("the file's vocabulary has no languages");
    if (!options_.raw && model.window_samples() < samples_per_second) {
        bad_input("this model's window is under a second, so it runs only in raw mode");
    }
    listening_options_.beam_size = listening_options_.n_best = listening_options_.max_length = 1;
    listening_options_.min_length = 0;
    if (!context_.empty()) {
        if (lexicon_.marker("context") < 0) bad_input("this model takes no prompt");
        // Whisper was trained to read at most half as much as it can hold.
        const size_t most = std::max(1, options_.max_seq_len / 2 - 1);
        if (context_.size() > most) {
            translation_.warnings.push_back(concat("the prompt has ", context_.size(),
                                                   " tokens, and only its last ", most,
                                                   " were read"));
            context_.erase(context_.begin(), context_.end() - most);
        }
        context_.insert(context_.begin(), lexicon_.marker("context"));
    }
    start_size_ =
        context_.size() + lexicon_.spoken_start(lexicon_.languages.all()[0], direction_).size();
    check_room_after(start_size_ + prefix_.size(), options_);
}

std::optional<Clip> Transcript::next_clip() {
    if (!options_.raw) return segmenter_.next();
    if (first_sample_ >= 0) return std::nullopt;
    Clip whole{0, {}};
    if (fill(recording_.read, whole.samples, model_.window_samples() + 1)) {
        bad_input("raw mode does not split audio, and takes at most ",
                  seconds_of(model_.window_samples()), " s");
    }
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
    unannounced_[clip->start_sample];
    return Window{std::move(*clip)};
}

SearchRequest Transcript::request_for(const Window& window) const {
    if (window.num_searches > 0) return {text_prompt(window), special_, options_};
    const std::vector<Language>& languages = lexicon_.languages.all();
    Prompt prompt;
    prompt.prefix = {lexicon_.spoken_start(languages[0], direction_)[0]};
    for (const Language& each : languages) prompt.choices.push_back(std::max(0, each.token));
    prompt.choices.push_back(std::max(0, lexicon_.marker("no_speech")));
    static const SpecialTokens any_token{0, -1, -1};
    return {prompt, any_token, listening_options_};
}

Prompt Transcript::text_prompt(const Window& window) const {
    Prompt prompt;
    const auto add = [&](const Tokens& tokens) {
        prompt.prefix.insert(prompt.prefix.end(), tokens.begin(), tokens.end());
    };
    add(context_);
    add(lexicon_.spoken_start(*window.language, direction_));
    prompt.text_start = start_size_;
    if (window.clip.start_sample == first_sample_) add(prefix_);
    prompt.given_length = prompt.prefix.size();
    prompt.source_length = window.encoded.time;
    prompt.ban = search_.ban().size() ? &search_.ban() : nullptr;
    prompt.temperature = options_.temperature + hotter * (window.num_searches - 1);
    prompt.seed = window.num_searches;
    return prompt;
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
    TimedTokens written = timed_tokens(best, start_size_, window);
    // A user's prefix may repeat itself, so only what follows it can be a loop.
    const size_t num_given = result.prefix_size - start_size_;
    const TimedTokens chosen = num_given ? timed_tokens(best, result.prefix_size, window) : written;
    std::optional<size_t> loop = find_loop(chosen, best.stop_reason);
    if (loop) *loop += num_given;
    const std::vector<float>& languages = window.language_probabilities;
    const bool is_speech = options_.raw || !is_invented(written, loop, window.no_speech,
                                                        languages[index_of_largest(languages)]);
    if (window.gapped) {
        judge_gap(*window.gapped, is_speech && written.tokens.size() >= min_skipped_tokens);
        return false;
    }
    if (!is_speech) {
        settle(window, {});
        return false;
    }

    const int64_t size = window.clip.samples.size();
    const bool is_full = best.tokens.size() >= size_t(search_.decoder().frontend.max_seq_len());
    const bool is_cut = best.stop_reason == UNITY_STOP_LENGTH;
    const bool may_mend = !options_.raw && (!is_cut || is_full);  // Or the user has set that limit.
    const int max_splits = loop ? max_splits_for_loop : max_splits_for_stutter;
    const bool may_split = may_mend && size >= min_split_samples && window.num_splits < max_splits;
    if (may_split && (loop || is_cut || stutters(chosen))) {
        split(window, size / 2, size / 4);
        return false;
    }
    if (loop && !options_.raw) {
        if (window.num_searches <= max_hotter_tries + 1) return true;
        written.tokens.resize(*loop);
        best.tokens.resize(start_size_ + *loop);
        best.step_scores.resize(start_size_ + *loop);
        best.stop_reason = UNITY_STOP_REPETITION;
        result.hypotheses.resize(1);
    }

    const Loudness loudness(window.clip.samples);
    const bool is_translated = direction_.target && direction_.target != window.language;
    const auto gap = may_mend && !loop ? find_gap(written, loudness, is_translated) : std::nullopt;
    std::vector<Output> outputs;
    for (Hypothesis& each : result.hypotheses) {
        if (outputs.size() == size_t(options_.n_best)) break;
        if (!outputs.empty()) written = timed_tokens(each, start_size_, window);
        outputs.push_back(output_of(std::move(each), written, window, loudness));
    }
    if (gap) {
        listen_to_gap({std::move(window), std::move(outputs), *gap});
    } else {
        settle(window, std::move(outputs));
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
        if (has_speech)
            first_skip_ = std::min(first_skip_, window.clip.start_sample + gapped.gap.start);
        return settle(window, std::move(gapped.outputs));
    }
    // A model that skips again would do so after each cut at a gap, so later cuts halve the rest.
    const int64_t edge = gapped.gap.start > samples_per_second ? gapped.gap.start : gapped.gap.end;
    if (window.num_splits >= 2 || edge + samples_per_second > size) {
        return split(window, size / 2, size / 4);
    }
    split(window, edge, samples_per_second / 2);
}

TimedTokens Transcript::timed_tokens(const Hypothesis& hypothesis, size_t first,
                                     const Window& window) const {
    const size_t end = hypothesis.tokens.size() - (hypothesis.tokens.back() == special_.eos);
    Alignment aligned = model_.align(hypothesis, first, window.clip, window.encoded);
    return {{hypothesis.tokens.begin() + first, hypothesis.tokens.begin() + end},
            {hypothesis.step_scores.begin() + first, hypothesis.step_scores.begin() + end},
            std::move(aligned.starts),
            std::move(aligned.focus)};
}

// Cuts at the quietest moment within `reach` samples of `wanted`.
void Transcript::split(const Window& window, int64_t wanted, int64_t reach) {
    const auto& [start, samples] = window.clip;
    const int64_t cut = quietest_near(wanted, reach, Loudness(samples));
    for (Clip part : {Clip{start, {samples.begin(), samples.begin() + cut}},
                      Clip{start + cut, {samples.begin() + cut, samples.end()}}}) {
        unannounced_[part.start_sample];
        parts_.push_back({std::move(part), window.num_splits + 1, window.language});
    }
}

Output Transcript::output_of(Hypothesis hypothesis, const TimedTokens& written,
                             const Window& window, const Loudness& loudness) const {
    const Tokenizer& tokenizer = *lexicon_.target_tokenizer;
    const Language& language = direction_.target ? *direction_.target : *window.language;
    const auto drop_context = [&](auto& values) {
        values.erase(values.begin(), values.begin() + context_.size());
    };
    drop_context(hypothesis.tokens);
    drop_context(hypothesis.step_scores);
    hypothesis.step_scores[0] = 0;
    hypothesis.trail = nullptr;
    return {std::move(hypothesis), without_outer_spaces(tokenizer.decode(written.tokens)),
            timed_words(written, tokenizer, language, window.clip, loudness)};
}

// A window that has no outputs is left out.
void Transcript::settle(const Window& window, std::vector<Output> outputs) {
    const double start = seconds_of(window.clip.start_sample);
    const double seconds = seconds_of(window.clip.samples.size());
    const std::string& code = (direction_.target ? direction_.target : window.language)->code;
    Segment segment{
        "", start, start + seconds, code, std::move(outputs), uses_spaces(code) ? " " : ""};
    if (segment.outputs.empty()) {
        seconds_left_out_ += seconds;
    } else {
        for (size_t i = 0; i < spoken_samples_.size(); ++i) {
            // In whole samples, so that the order of the windows cannot change the sum.
            spoken_samples_[i] +=
                std::round(window.clip.samples.size() * double{window.language_probabilities[i]});
        }
        if (const std::vector<Word>& words = segment.outputs[0].words; !words.empty()) {
            segment.start_seconds = words.front().start_seconds;
            segment.end_seconds = std::max(words.back().end_seconds, segment.start_seconds + 0.01);
        }
    }
    unannounced_[window.clip.start_sample] = std::move(segment);
    while (!unannounced_.empty() && unannounced_.begin()->second) {
        Segment next = std::move(*unannounced_.extract(unannounced_.begin()).mapped());
        if (next.outputs.empty()) continue;
        translation_.segments.push_back(std::move(next));
        recording_.on_segment(translation_.segments.back());
    }
}

Translation Transcript::finish() {
    auto& scores = translation_.language_scores;
    const double total = std::accumulate(spoken_samples_.begin(), spoken_samples_.end(), 0.0);
    for (size_t i = 0; total > 0 && i < spoken_samples_.size(); ++i) {
        scores.push_back({lexicon_.languages.all()[i].code, float(spoken_samples_[i] / total)});
    }
    translation_.set_languages(direction_.source, direction_.target);
    if (translation_.segments.empty()) translation_.warnings.push_back("no speech was found");
    if (seconds_left_out_ > 0) {
        translation_.warnings.push_back(concat(std::max(1L, std::lround(seconds_left_out_)),
                                               " s of sound were left out as music or noise"));
    }
    for (const Language& language : lexicon_.languages.all()) {
        const auto is_in_it = [&](const Segment& each) { return each.language == language.code; };
        const std::vector<Segment>& segments = translation_.segments;
        if (!lexicon_.spells(language) && std::any_of(segments.begin(), segments.end(), is_in_it)) {
            translation_.warnings.push_back(
                concat("some speech seems to be in ", language.code,
                       ", whose words were trimmed from this file, so its text may be wrong"));
        }
    }
    if (first_skip_ < INT64_MAX) {
        translation_.warnings.push_back(concat("some speech may be missing, first near second ",
                                               std::lround(seconds_of(first_skip_))));
    }
    translation_.join_segments();
    return std::move(translation_);
}

}  // namespace unity
