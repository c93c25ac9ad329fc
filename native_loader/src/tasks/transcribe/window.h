#pragma once

#include "tasks/decoder_scorer.h"
#include "tasks/transcribe/guards.h"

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
    Loudness loudness;  // The window's.
};

}  // namespace unity
