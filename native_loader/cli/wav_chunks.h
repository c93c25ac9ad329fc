#pragma once

#include <cstdint>
#include <istream>
#include <optional>
#include <string>

// Finds the sound in a WAV file, whatever size its header gives, and in files that were joined to
// it. It follows the rules of Python's `unity_ggml.media.chunked`, which gives the reasons.
class WavChunks {
  public:
    explicit WavChunks(std::istream& file) : file_(file) {}

    // Whether the header of a WAV file comes next, after `offset` bytes.
    bool is_at_file(size_t offset = 0);

    // Reads that header. Returns the body of its `fmt ` chunk, or nothing if it has no samples.
    std::optional<std::string> read_header();

    // Returns the next bytes of this file's sound, which are fewer than `size` only at its end.
    std::string read_sound(size_t size);

    bool is_cut_short() const { return is_cut_short_ || file_.bad(); }

  private:
    std::string peek(size_t size, size_t offset = 0);
    std::string take(size_t size);
    void skip(uint64_t size);

    std::string take_declared_sound(size_t size);
    std::string take_undeclared_sound(size_t size);
    uint64_t metadata_bytes();
    bool ends_sound(size_t offset);
    bool is_padding(size_t offset);

    std::istream& file_;
    std::string held_;  // Read from the file, and not yet taken from `held_start_` on.
    size_t held_start_ = 0;
    uint64_t declared_left_ = 0;
    bool has_odd_size_ = false;
    bool is_at_boundary_ = true;  // No sound has been taken since a chunk ended.
    bool is_cut_short_ = false;
};
