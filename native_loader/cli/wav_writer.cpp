#include "wav_writer.h"

#include <unity.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <random>
#include <system_error>

namespace {

constexpr uint32_t header_bytes = 44;
constexpr uint16_t sample_bytes = 2;
constexpr uint64_t max_data_bytes = UINT32_MAX - header_bytes;

template <class... Numbers>
void put(std::ofstream& file, Numbers... numbers) {
    (file.write(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
}

}  // namespace

WavWriter::WavWriter(const std::filesystem::path& path)
    : path_(std::filesystem::weakly_canonical(path)), partial_(path_) {
    if (std::filesystem::exists(path_) && !std::filesystem::is_regular_file(path_)) {
        throw OutputError(path.u8string() + " is not a regular file");
    }
    if (path_.has_parent_path()) std::filesystem::create_directories(path_.parent_path());
    partial_ += "." + std::to_string(std::random_device()()) + ".partial";
    file_.open(partial_, std::ios::binary);
    if (!file_) throw OutputError(path.u8string() + ": " + std::strerror(errno));
    // A file that is replaced keeps its permissions, on a file system that has any.
    std::error_code ignored;
    if (const auto old = std::filesystem::status(path_, ignored); std::filesystem::exists(old)) {
        std::filesystem::permissions(partial_, old.permissions(), ignored);
    }
    write_header();
}

WavWriter::~WavWriter() {
    file_.close();
    std::error_code ignored;
    std::filesystem::remove(partial_, ignored);
}

void WavWriter::write_header() {
    constexpr uint32_t format_bytes = 16, rate = UNITY_SAMPLE_RATE;
    constexpr uint16_t integers = 1, channels = 1, bits = 8 * sample_bytes;
    file_ << "RIFF";
    put(file_, static_cast<uint32_t>(header_bytes - 8 + data_bytes_));
    file_ << "WAVEfmt ";
    put(file_, format_bytes, integers, channels, rate, rate * sample_bytes, sample_bytes, bits);
    file_ << "data";
    put(file_, static_cast<uint32_t>(data_bytes_));
}

bool WavWriter::write(const float* samples, size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) {
        put(file_,
            static_cast<int16_t>(std::clamp(std::lround(samples[i] * 32768), -32768L, 32767L)));
    }
    data_bytes_ += count * sample_bytes;
    return file_ && data_bytes_ <= max_data_bytes;
}

void WavWriter::finish() {
    if (data_bytes_ > max_data_bytes) {
        throw OutputError(path_.u8string() + ": a WAV file cannot hold over 4 GB");
    }
    file_.seekp(0);
    write_header();
    file_.close();
    if (!file_) throw OutputError(path_.u8string() + ": " + std::strerror(errno));
    std::filesystem::rename(partial_, path_);
}
