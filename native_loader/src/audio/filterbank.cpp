#include "audio/filterbank.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace unity {
namespace {

constexpr double pi = 3.14159265358979323846;
constexpr double lowest_hz = 20;
constexpr double preemphasis = 0.97;
constexpr double int16_scale = 32768;    // Kaldi works on 16-bit sample values.
constexpr double variance_floor = 1e-7;  // As in transformers. It keeps silence finite.

double mel(double hz) {
    return 1127 * std::log(1 + hz / 700);
}

}  // namespace

Filterbank::Filterbank(int64_t num_bins) {
    for (int64_t i = 0; i < frame_samples; ++i) {  // Povey's window.
        window_.push_back(std::pow(0.5 - 0.5 * std::cos(2 * pi * i / (frame_samples - 1)), 0.85));
    }
    for (int i = 0; i < fft_size; ++i) {
        bit_reversed_.push_back(i ? bit_reversed_[i / 2] / 2 + (i % 2) * fft_size / 2 : 0);
        if (i < fft_size / 2) twiddles_.push_back(std::polar(1.0, -2 * pi * i / fft_size));
    }
    const double spacing = (mel(sample_rate / 2.0) - mel(lowest_hz)) / (num_bins + 1);
    for (int64_t bin = 0; bin < num_bins; ++bin) {
        const double centre = mel(lowest_hz) + (bin + 1) * spacing;
        Triangle triangle{0, {}};
        for (int64_t i = 0; i < fft_size / 2; ++i) {
            const double hz = static_cast<double>(i) * sample_rate / fft_size;
            const double weight = 1 - std::abs(mel(hz) - centre) / spacing;
            if (weight <= 0) continue;
            if (triangle.weights.empty()) triangle.first = i;
            triangle.weights.push_back(weight);
        }
        triangles_.push_back(std::move(triangle));
    }
}

int64_t Filterbank::count_frames(int64_t num_samples) {
    return num_samples < frame_samples ? 0 : 1 + (num_samples - frame_samples) / hop_samples;
}

void Filterbank::transform(const float* frame, Spectrum& spectrum) const {
    const double mean = std::accumulate(frame, frame + frame_samples, 0.0) / frame_samples;
    std::fill(spectrum.begin(), spectrum.end(), 0.0);
    for (int64_t i = 0; i < frame_samples; ++i) {
        const double previous = frame[std::max<int64_t>(i - 1, 0)] - mean;
        const double emphasized = frame[i] - mean - preemphasis * previous;
        spectrum[bit_reversed_[i]] = emphasized * window_[i] * int16_scale;
    }
    for (int64_t half = 1; half < fft_size; half *= 2) {
        const int64_t twiddle_step = fft_size / (2 * half);
        for (int64_t start = 0; start < fft_size; start += 2 * half) {
            for (int64_t i = 0; i < half; ++i) {
                const auto w = twiddles_[i * twiddle_step], odd = spectrum[start + half + i];
                // Spelled out, because `operator*` checks for NaN in a library call.
                const std::complex<double> product(w.real() * odd.real() - w.imag() * odd.imag(),
                                                   w.real() * odd.imag() + w.imag() * odd.real());
                spectrum[start + half + i] = spectrum[start + i] - product;
                spectrum[start + i] += product;
            }
        }
    }
}

std::vector<float> Filterbank::log_mel(const float* samples, int64_t num_samples) const {
    constexpr double energy_floor = std::numeric_limits<float>::epsilon();
    std::vector<float> frames;
    frames.reserve(count_frames(num_samples) * triangles_.size());
    Spectrum spectrum(fft_size);
    for (int64_t frame = 0; frame < count_frames(num_samples); ++frame) {
        transform(samples + frame * hop_samples, spectrum);
        for (const Triangle& triangle : triangles_) {
            double energy = 0;
            for (size_t i = 0; i < triangle.weights.size(); ++i) {
                const auto value = spectrum[triangle.first + i];
                energy += triangle.weights[i] *
                          (value.real() * value.real() + value.imag() * value.imag());
            }
            frames.push_back(static_cast<float>(std::log(std::max(energy, energy_floor))));
        }
    }
    return frames;
}

void Filterbank::standardize(std::vector<float>& frames) const {
    const size_t num_bins = triangles_.size(), num_frames = frames.size() / num_bins;
    for (size_t bin = 0; bin < num_bins; ++bin) {
        double sum = 0, squares = 0;
        for (size_t i = bin; i < frames.size(); i += num_bins) sum += frames[i];
        const double mean = sum / num_frames;
        for (size_t i = bin; i < frames.size(); i += num_bins) {
            squares += (frames[i] - mean) * (frames[i] - mean);
        }
        const double variance = squares / std::max<size_t>(1, num_frames - 1);
        const double scale = 1 / std::sqrt(variance + variance_floor);
        for (size_t i = bin; i < frames.size(); i += num_bins) {
            frames[i] = static_cast<float>((frames[i] - mean) * scale);
        }
    }
}

}  // namespace unity
