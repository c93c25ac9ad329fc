#include "tasks/transcribe/timeline.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace unity {

Timeline::Timeline(const Lexicon& lexicon, const Direction& direction, const OnSegment& on_segment,
                   const std::vector<std::string>& warnings)
    : lexicon_(lexicon),
      direction_(direction),
      on_segment_(on_segment),
      spoken_samples_(lexicon.languages.all().size()) {
    translation_.warnings = warnings;
}

void Timeline::settle(const Window& window, std::vector<Output> outputs) {
    const double start = seconds_of(window.clip.start_sample);
    const double seconds = seconds_of(window.clip.samples.size());
    const std::string& code = (direction_.target ? direction_.target : window.language)->code;
    Segment segment{
        "", start, start + seconds, code, std::move(outputs), uses_spaces(code) ? " " : ""};
    segment.no_speech_probability = window.no_speech;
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
        on_segment_(translation_.segments.back());
    }
}

Translation Timeline::finish() {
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
