#include "wav.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <stdexcept>

namespace {

constexpr uint32_t sample_rate = ChannelMixer::sample_rate;

template <class T>
T load(const char* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof(T));
    return value;
}

// A program that writes to a pipe cannot go back to fill the size in. It leaves 0, or about the
// largest signed or unsigned number.
bool is_placeholder(uint32_t size) {
    return size == 0 || (size >= 0x7fff0000 && size <= 0x80000000) || size >= 0xffff0000;
}

// As in 0:01:05.2.
std::string clock_time(uint64_t frames) {
    const auto tenths = static_cast<unsigned>((frames * 10 + sample_rate / 2) / sample_rate);
    char text[32];
    std::snprintf(text, sizeof(text), "%u:%02u:%02u.%u", tenths / 36000, tenths / 600 % 60,
                  tenths / 10 % 60, tenths % 10);
    return text;
}

}  // namespace

WavReader::WavReader(const std::string& path)
    : file_(std::filesystem::u8path(path), std::ios::binary) {
    if (!file_) throw std::runtime_error(path + ": " + std::strerror(errno));
    const auto refuse = [&](const std::string& problem) {
        throw std::runtime_error(path + ": " + problem +
                                 "; convert it with `ffmpeg -i INPUT -ar 16000 output.wav`");
    };
    char header[12], format[40] = {};
    if (!file_.read(header, 12) || std::memcmp(header, "RIFF", 4) ||
        std::memcmp(header + 8, "WAVE", 4)) {
        refuse("not a WAV file");
    }
    while (file_.read(header, 8) && std::memcmp(header, "data", 4)) {
        const uint64_t size = load<uint32_t>(header + 4);
        const uint64_t kept =
            std::memcmp(header, "fmt ", 4) ? 0 : std::min<uint64_t>(size, sizeof(format));
        file_.read(format, kept).ignore(size + size % 2 - kept);
    }
    if (!file_) refuse("the WAV file has no samples");
    const auto data_bytes = load<uint32_t>(header + 4);
    has_size_ = !is_placeholder(data_bytes);
    bytes_left_ = has_size_ ? data_bytes : UINT64_MAX;

    constexpr uint16_t integers = 1, floats = 3, extensible = 0xfffe;
    const auto encoding = load<uint16_t>(format + (load<uint16_t>(format) == extensible ? 24 : 0));
    is_float_ = encoding == floats;
    num_channels_ = load<uint16_t>(format + 2);
    sample_bytes_ = load<uint16_t>(format + 14) / 8;
    const bool is_supported = is_float_
                                  ? sample_bytes_ == 4 || sample_bytes_ == 8
                                  : encoding == integers && sample_bytes_ && sample_bytes_ <= 4;
    if (!is_supported || num_channels_ < 1 || num_channels_ > 256)
        refuse("its encoding is not supported");
    if (const auto rate = load<uint32_t>(format + 4); rate != sample_rate) {
        refuse("its sample rate is " + std::to_string(rate) + " Hz, not 16000");
    }
}

float WavReader::decode(const char* sample) const {
    if (is_float_) return sample_bytes_ == 4 ? load<float>(sample) : load<double>(sample);
    if (sample_bytes_ == 1) return (load<uint8_t>(sample) - 128) / 128.f;
    char widened[4] = {};
    std::memcpy(widened + 4 - sample_bytes_, sample, sample_bytes_);
    return load<int32_t>(widened) / 2147483648.f;
}

// Reads and mixes the next second, or what is left.
void WavReader::read_block() {
    const size_t frame_bytes = num_channels_ * sample_bytes_;
    std::string bytes(std::min<uint64_t>(sample_rate * frame_bytes, bytes_left_), 0);
    const size_t bytes_read = file_.read(bytes.data(), bytes.size()).gcount();
    std::vector<float> interleaved(bytes_read / frame_bytes * num_channels_);
    for (size_t i = 0; i < interleaved.size(); ++i) {
        interleaved[i] = decode(&bytes[i * sample_bytes_]);
    }

    block_ = mixer_.mix(interleaved, num_channels_);
    block_position_ = 0;
    if (mixer_.inverts() && !has_warned_of_cancelling_) {
        has_warned_of_cancelling_ = true;
        warnings_.push_back("the channels cancel each other at " + clock_time(frames_read_) +
                            ", so they were put in phase before mixing");
    }
    frames_read_ += block_.size();

    const bool has_ended = bytes_read < bytes.size();
    bytes_left_ = has_ended ? 0 : bytes_left_ - bytes_read;
    if (has_ended && (has_size_ || file_.bad())) {
        is_incomplete_ = true;
        warnings_.push_back("the recording is cut short or damaged, and was read only up to " +
                            clock_time(frames_read_));
    }
}

size_t WavReader::read(float* samples, size_t capacity) {
    if (block_position_ == block_.size()) read_block();
    const size_t count = std::min(capacity, block_.size() - block_position_);
    std::copy_n(block_.begin() + block_position_, count, samples);
    block_position_ += count;
    return count;
}
