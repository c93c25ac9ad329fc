#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>

// After one of these, no later line can be spoken either.
struct OutputError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Writes 16-bit mono samples as they come. The file takes its name only once it is finished.
class WavWriter {
  public:
    explicit WavWriter(const std::filesystem::path& path);
    ~WavWriter();

    // Returns false if they cannot be written, and `finish` then says why.
    bool write(const float* samples, size_t count) noexcept;
    void finish();

    const std::filesystem::path& path() const { return path_; }

  private:
    void write_header();

    std::filesystem::path path_;
    std::filesystem::path partial_;
    std::ofstream file_;
    uint64_t data_bytes_ = 0;
};
