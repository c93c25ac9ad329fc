#pragma once

#include "layers/log_mel_frontend.h"
#include "model/network.h"
#include "tasks/lexicon.h"

namespace unity {

// What a task runs on. The three must outlive the task, but this structure need not.
struct Engine {
    const Network& model;
    const Lexicon& lexicon;
    Executor& executor;
};

// Whether the model hears speech in windows of one length, which `transcribe/` runs.
inline bool hears_windows(const Network& model) {
    return model.find<LogMelFrontend>("speech_encoder_frontend");
}

inline void check_reads_text(const Network& model) {
    if (hears_windows(model)) {
        bad_input("this model hears speech, and cannot read text; give it audio");
    }
}

}  // namespace unity
