#pragma once

#include <deque>
#include <optional>

#include "tasks/transcribe/requests.h"
#include "tasks/transcribe/timeline.h"
#include "tasks/transcribe/transcribe.h"
#include "tasks/transcribe/window_model.h"

namespace unity {

// The work on one recording: it gives out windows, and judges what the model makes of them.
class Transcript {
  public:
    // Throws if the options are wrong.
    Transcript(const Engine& engine, const WindowModel& model, const Recording& recording);

    const Direction& direction() const { return requests_.direction(); }

    // Returns a window that is ready to be encoded, or nothing if there is none for now.
    std::optional<Window> next_window();
    bool has_windows() const { return !has_ended_ || !parts_.empty(); }

    SearchRequest request_for(const Window& window) const;
    // Takes the result of that request. Returns whether the window needs another search.
    bool take(Window& window, SearchResult result);

    // Call this once it has no windows, and all have been taken.
    Translation finish() { return timeline_.finish(); }

  private:
    std::optional<Clip> next_clip();
    void choose_language(Window& window, const std::vector<float>& log_probs);
    bool judge_text(Window& window, SearchResult result);
    TimedTokens timed_tokens(const Hypothesis& hypothesis, const Window& window) const;
    void listen_to_gap(GappedText gapped);
    void judge_gap(GappedText& gapped, bool has_speech);
    void split(const Window& window, int64_t cut);
    Output output_of(Hypothesis hypothesis, const TimedTokens& written, const Window& window,
                     const Loudness& loudness) const;

    const Lexicon& lexicon_;
    const WindowModel& model_;
    const Recording& recording_;
    const Requests requests_;
    const unity_options& options_;
    const Direction& direction_;
    Timeline timeline_;
    Segmenter segmenter_;

    bool has_ended_ = false;
    std::deque<Window> parts_;  // The parts and gaps of windows that were faulty.
    int64_t first_sample_ = -1;
    std::vector<double> heard_seconds_;  // For each language, the windows that were surely in it.
};

}  // namespace unity
