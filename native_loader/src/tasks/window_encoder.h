#pragma once

#include "layers/log_mel_frontend.h"
#include "layers/transformer.h"
#include "model/network.h"

namespace unity {

// The layers of an encoder that hears windows of one length.
struct WindowEncoder {
    // `purpose` is for the error if the model has no such encoder.
    WindowEncoder(const Network& model, const char* purpose)
        : frontend(model.needed<LogMelFrontend>("speech_encoder_frontend", purpose)),
          stack(model.needed<Stack>("speech_encoder", purpose)) {
        if (frontend.output_dim != stack.input_dim || stack.memory() != Layer::Memory::none) {
            bad_file("the file's speech encoder does not fit its frontend");
        }
    }

    // Returns the stack's input for a window that starts with these samples.
    Seqs input(Ops& ops, const float* samples, int64_t count) const {
        const std::vector<float> frames = frontend.features(ops, samples, count);
        Tensor* features = ops.graph.input(GGML_TYPE_F32, frames.data(), frontend.input_dim,
                                           frontend.window_frames());
        return frontend.forward(ops, {features, {}});
    }

    const LogMelFrontend& frontend;
    const Stack& stack;
};

}  // namespace unity
