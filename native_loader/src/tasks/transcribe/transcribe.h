// Speech to text, with a model that hears windows of one length.
#pragma once

#include <functional>
#include <optional>

#include "tasks/translate/translator.h"

namespace unity {

// What a recording's own callbacks throw. It ends that recording, and not the others.
struct GaveUp : Error {
    explicit GaveUp(const char* message) : Error(UNITY_CANCELLED, message) {}
};

struct Recording {
    SampleReader read;
    unity_options options;
    OnSegment on_segment;
    // Gets the translation, or else the error that the recording or its options are to blame for.
    std::function<void(Translation, const std::optional<Error>&)> on_done;
};

// Returns a recording, or nothing if none is waiting.
using NextRecording = std::function<std::optional<Recording>()>;

// Runs recordings until none is open or waiting. Their windows share batches, which does not change
// a result. Of `options`, only `batch_size`, `beam_size` and `exact` count.
void transcribe(const Engine& engine, const NextRecording& next, const unity_options& options);

// Checks a recording's options as `transcribe` does, and returns the direction that they ask for.
Direction transcript_direction(const Engine& engine, const unity_options& options);

// Runs `work`, and returns its error if one recording is to blame. Every other error passes
// through.
std::optional<Error> fault_of_recording(const std::function<void()>& work);

}  // namespace unity
