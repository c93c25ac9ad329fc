#include "wav.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <stdexcept>

namespace {

template <class T>
T load(const char* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof(T));
    return value;
}

}  // namespace

WavReader::WavReader(const std::string& path) : file_(path, std::ios::binary) {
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
    // A program that writes to a pipe cannot go back to fill the size in.
    bytes_left_ = load<uint32_t>(header + 4) ? load<uint32_t>(header + 4) : UINT64_MAX;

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
    if (const auto rate = load<uint32_t>(format + 4); rate != 16000) {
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

size_t WavReader::read(float* samples, size_t capacity) {
    const size_t frame_bytes = num_channels_ * sample_bytes_;
    std::string bytes(std::min<uint64_t>(capacity * frame_bytes, bytes_left_), 0);
    const size_t count = file_.read(bytes.data(), bytes.size()).gcount() / frame_bytes;
    bytes_left_ -= bytes.size();
    for (size_t i = 0; i < count; ++i) {
        float sum = 0;
        for (size_t c = 0; c < frame_bytes; c += sample_bytes_)
            sum += decode(&bytes[i * frame_bytes + c]);
        samples[i] = sum / num_channels_;
    }
    return count;
}
