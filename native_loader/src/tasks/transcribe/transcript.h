#pragma once

#include <deque>
#include <map>
#include <optional>

#include "tasks/transcribe/guards.h"
#include "tasks/transcribe/transcribe.h"
#include "tasks/transcribe/window_model.h"

namespace unity {

struct GappedText;

// A clip on its way through the model. A first search of one step listens for its language, and
// later ones write its text.
struct Window {
    Clip clip;
    int num_splits = 0;  // How many times it has been cut out of a longer window.
    // What was spoken before it or around it, and after the first search what it is taken to be.
    const Language* language = nullptr;

    Encoded encoded = {};
    std::shared_ptr<SourceMemory> memory = {};
    int num_searches = 0;
    std::vector<float> language_probabilities = {};
    float no_speech = 0;
    // If set, this window is a gap in that text, and is heard only to learn whether it has speech.
    std::shared_ptr<GappedText> gapped = {};
};

// The text of a window that has a gap, which may be music or may be speech that was skipped.
struct GappedText {
    Window window;
    std::vector<Output> outputs;
    SampleRange gap;
};

// What a search is given.
struct SearchRequest {
    Prompt prompt;
    const SpecialTokens& special;
    const unity_options& options;
};

// The work on one recording: it gives out windows, judges their text, and puts that in order.
class Transcript {
  public:
    // Throws if the options are wrong.
    Transcript(const Engine& engine, const WindowModel& model, const Recording& recording);

    const Direction& direction() const { return direction_; }

    // Returns a window that is ready to be encoded, or nothing if there is none for now.
    std::optional<Window> next_window();
    bool has_windows() const { return !has_ended_ || !parts_.empty(); }

    SearchRequest request_for(const Window& window) const;
    // Takes the result of that request. Returns whether the window needs another search.
    bool take(Window& window, SearchResult result);

    // Call this once it has no windows, and all have been taken.
    Translation finish();

  private:
    std::optional<Clip> next_clip();
    Prompt text_prompt(const Window& window) const;
    void choose_language(Window& window, const std::vector<float>& log_probs);
    bool judge_text(Window& window, SearchResult result);
    TimedTokens timed_tokens(const Hypothesis& hypothesis, size_t first,
                             const Window& window) const;
    void listen_to_gap(GappedText gapped);
    void judge_gap(GappedText& gapped, bool has_speech);
    void split(const Window& window, int64_t wanted, int64_t reach);
    Output output_of(Hypothesis hypothesis, const TimedTokens& written, const Window& window,
                     const Loudness& loudness) const;
    void settle(const Window& window, std::vector<Output> outputs);

    const Lexicon& lexicon_;
    const WindowModel& model_;
    const Recording& recording_;
    const TextSearch search_;
    const unity_options& options_;
    unity_options listening_options_;
    SpecialTokens special_;
    Direction direction_;
    Tokens context_;     // What stands before each target.
    size_t start_size_;  // The length of that and of the tokens that start a target.
    Tokens prefix_;      // What the first window's text starts with.
    Segmenter segmenter_;

    bool has_ended_ = false;
    std::deque<Window> parts_;  // The parts and gaps of windows that were faulty.
    // By its first sample, each window that has not been announced. It is empty until it is
    // settled.
    std::map<int64_t, std::optional<Segment>> unannounced_;
    int64_t first_sample_ = -1;
    std::vector<double> heard_seconds_;   // For each language, the windows that were surely in it.
    std::vector<double> spoken_samples_;  // For each, the written windows times its probability.
    double seconds_left_out_ = 0;
    int64_t first_skip_ = INT64_MAX;  // The first sample with no words that splitting did not mend.
    Translation translation_;
};

}  // namespace unity
