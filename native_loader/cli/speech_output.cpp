#include "speech_output.h"

#include <cstdio>

SpeechOutput::SpeechOutput(const std::string& path)
    : path_(path), is_one_file_(path_.extension() == ".wav" || path_.extension() == ".WAV") {
    if (is_one_file_) writer_.emplace(path_);
}

void SpeechOutput::start_line(const std::string& input, unity_options& options) {
    if (!is_one_file_) {
        char name[16];
        std::snprintf(name, sizeof(name), "%04d.wav", ++num_lines_);
        writer_.emplace(path_ / name);
    }
    std::error_code ignored;
    if (std::filesystem::equivalent(input, writer_->path(), ignored)) {
        writer_.reset();
        throw OutputError(input + " is the output too, and would be lost; choose another name");
    }
    options.speak = true;
    options.user = &*writer_;
    options.on_audio = [](void* writer, size_t, const float* samples, size_t count) {
        return static_cast<WavWriter*>(writer)->write(samples, count);
    };
}

void SpeechOutput::end_line(unity_status status) {
    if (status == UNITY_CANCELLED) writer_->finish();  // The writer has failed, and this says why.
    if (status != UNITY_OK) return;
    has_answers_ = true;
    if (!is_one_file_) writer_->finish();
}

void SpeechOutput::finish() {
    if (is_one_file_ && has_answers_) writer_->finish();
}
