#pragma once

#include <map>
#include <optional>

#include "tasks/transcribe/window.h"
#include "tasks/translate/translator.h"

namespace unity {

// Puts the text of a recording's windows in order, announces it, and makes the result of it.
class Timeline {
  public:
    // The arguments must outlive it, except for `warnings`, which the result starts with.
    Timeline(const Lexicon& lexicon, const Direction& direction, const OnSegment& on_segment,
             const std::vector<std::string>& warnings);

    // Holds back all later text until the window that starts at this sample is settled.
    void expect(int64_t start_sample) { unannounced_[start_sample]; }
    // A window that has no outputs is left out.
    void settle(const Window& window, std::vector<Output> outputs);
    // Notes speech that has no words, and that splitting did not mend.
    void note_skip(int64_t sample) { first_skip_ = std::min(first_skip_, sample); }

    // Call this once every window is settled.
    Translation finish();

  private:
    const Lexicon& lexicon_;
    const Direction& direction_;
    const OnSegment& on_segment_;
    // By its first sample, each window that has not been announced. It is empty until it is
    // settled.
    std::map<int64_t, std::optional<Segment>> unannounced_;
    // For each language, the samples of the written windows times its probability.
    std::vector<double> spoken_samples_;
    double seconds_left_out_ = 0;
    int64_t first_skip_ = INT64_MAX;
    Translation translation_;
};

}  // namespace unity
