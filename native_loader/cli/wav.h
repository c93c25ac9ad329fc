#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "channel_mixer.h"
#include "wav_chunks.h"

// Streams a 16 kHz WAV file of integer or float samples, mixed down to one channel.
class WavReader {
  public:
    // Throws a message that starts with `name`, and says how to convert any other file.
    WavReader(std::istream& file, const std::string& name);

    size_t read(float* samples, size_t capacity);

    // What was wrong with the part that has been read.
    const std::vector<std::string>& warnings() const { return warnings_; }
    // Whether some of the sound could not be read.
    bool is_incomplete() const { return is_incomplete_; }

  private:
    float decode(const char* sample) const;
    std::string read_header();
    std::string read_frames();
    void read_block();
    void report_loss(const std::string& cause);

    WavChunks chunks_;
    bool is_float_ = false;
    uint32_t num_channels_ = 0;
    uint32_t sample_bytes_ = 0;
    bool has_ended_ = false;
    uint64_t frames_read_ = 0;
    ChannelMixer mixer_;
    bool has_warned_of_cancelling_ = false;
    std::vector<float> block_;
    size_t block_position_ = 0;
    std::vector<std::string> warnings_;
    bool is_incomplete_ = false;
};
