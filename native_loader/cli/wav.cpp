#include "wav.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <stdexcept>

namespace {

constexpr uint32_t sample_rate = ChannelMixer::sample_rate;

template <class T>
T load(const char* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof(T));
    return value;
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

WavReader::WavReader(std::istream& file, const std::string& name) : chunks_(file) {
    const std::string problem = chunks_.is_at_file() ? read_header() : "not a WAV file";
    if (!problem.empty()) {
        throw std::runtime_error(name + ": " + problem +
                                 "; convert it with `ffmpeg -i INPUT -ar 16000 output.wav`");
    }
}

// Returns why the sound that follows the header cannot be read, or nothing.
std::string WavReader::read_header() {
    const std::optional<std::string> chunk = chunks_.read_header();
    if (!chunk) return "the WAV file has no samples";
    const char* format = chunk->data();
    constexpr uint16_t integers = 1, floats = 3, extensible = 0xfffe;
    const auto encoding = load<uint16_t>(format + (load<uint16_t>(format) == extensible ? 24 : 0));
    is_float_ = encoding == floats;
    num_channels_ = load<uint16_t>(format + 2);
    sample_bytes_ = load<uint16_t>(format + 14) / 8;
    const bool is_supported = is_float_
                                  ? sample_bytes_ == 4 || sample_bytes_ == 8
                                  : encoding == integers && sample_bytes_ && sample_bytes_ <= 4;
    if (!is_supported || num_channels_ < 1 || num_channels_ > 256)
        return "its encoding is not supported";
    if (const auto rate = load<uint32_t>(format + 4); rate != sample_rate) {
        return "its sample rate is " + std::to_string(rate) + " Hz, not 16000";
    }
    return {};
}

float WavReader::decode(const char* sample) const {
    if (is_float_) return sample_bytes_ == 4 ? load<float>(sample) : load<double>(sample);
    if (sample_bytes_ == 1) return (load<uint8_t>(sample) - 128) / 128.f;
    char widened[4] = {};
    std::memcpy(widened + 4 - sample_bytes_, sample, sample_bytes_);
    return load<int32_t>(widened) / 2147483648.f;
}

// Returns the next second of samples, or what is left of a file, which is empty only at the end.
std::string WavReader::read_frames() {
    while (!has_ended_) {
        const size_t frame_bytes = num_channels_ * sample_bytes_;
        std::string bytes = chunks_.read_sound(sample_rate * frame_bytes);
        if (bytes.size() >= frame_bytes) return bytes;
        if (!chunks_.is_at_file()) {
            has_ended_ = true;
            if (chunks_.is_cut_short()) report_loss("the recording is cut short or damaged, and");
        } else if (const std::string problem = read_header(); !problem.empty()) {
            has_ended_ = true;
            report_loss("another file is joined to it, but " + problem + ", so it");
        }
        mixer_ = {};
    }
    return {};
}

void WavReader::report_loss(const std::string& cause) {
    is_incomplete_ = true;
    warnings_.push_back(cause + " was read only up to " + clock_time(frames_read_));
}

void WavReader::read_block() {
    const std::string bytes = read_frames();
    block_.clear();
    block_position_ = 0;
    if (bytes.empty()) return;
    std::vector<float> interleaved(bytes.size() / (num_channels_ * sample_bytes_) * num_channels_);
    for (size_t i = 0; i < interleaved.size(); ++i) {
        interleaved[i] = decode(&bytes[i * sample_bytes_]);
    }

    block_ = mixer_.mix(interleaved, num_channels_);
    if (mixer_.inverts() && !has_warned_of_cancelling_) {
        has_warned_of_cancelling_ = true;
        warnings_.push_back("the channels cancel each other at " + clock_time(frames_read_) +
                            ", so they were put in phase before mixing");
    }
    frames_read_ += block_.size();
}

size_t WavReader::read(float* samples, size_t capacity) {
    if (block_position_ == block_.size()) read_block();
    const size_t count = std::min(capacity, block_.size() - block_position_);
    std::copy_n(block_.begin() + block_position_, count, samples);
    block_position_ += count;
    return count;
}
