#pragma once

#include <unity.h>

#include <optional>

#include "wav_writer.h"

// Whether it names a WAV file or a folder.
bool is_speech_path(const std::string& path);

// Where `--speak` puts the sound: all in one WAV file, or in a folder with one for each line.
class SpeechOutput {
  public:
    SpeechOutput(const std::string& path, const std::string& model, bool reads_recordings);

    // Makes `options` send the next line's sound here. `input` is its recording, if it has one.
    void start_line(const std::string& input, unity_options& options);
    // Takes the status of the line's translation.
    void end_line(unity_status status);
    // Call at the end of the input.
    void finish();

  private:
    std::filesystem::path path_;
    bool is_one_file_;
    int num_lines_ = 0;
    bool has_answers_ = false;
    std::optional<WavWriter> writer_;
};
