#pragma once

#include <cstdint>
#include <fstream>
#include <string>

// Streams a 16 kHz WAV file of integer or float samples, mixed down to one channel.
class WavReader {
  public:
    // Throws a message that says how to convert any other file.
    explicit WavReader(const std::string& path);

    size_t read(float* samples, size_t capacity);

  private:
    float decode(const char* sample) const;

    std::ifstream file_;
    bool is_float_ = false;
    uint32_t num_channels_ = 0;
    uint32_t sample_bytes_ = 0;
    uint64_t bytes_left_ = 0;
};
