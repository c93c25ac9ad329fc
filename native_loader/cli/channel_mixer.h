#pragma once

#include <algorithm>
#include <vector>

// Averages channels, after inverting those that would cancel the others. It follows the rule of
// Python's `unity_ggml.media.channels`, which gives the reasons for the constants.
class ChannelMixer {
  public:
    static constexpr size_t sample_rate = 16000;

    // Takes the next second of a recording, and returns it as one channel.
    std::vector<float> mix(const std::vector<float>& interleaved, size_t num_channels) {
        if (num_channels == 1) return interleaved;
        const Signs earlier = signs_;
        if (signs_.empty()) signs_.assign(num_channels, 1);
        choose_signs(speech_band(interleaved, num_channels));
        const bool is_fading = !earlier.empty() && earlier != signs_;

        std::vector<float> mono(interleaved.size() / num_channels);
        const size_t fade_length = is_fading ? std::min(fade_frames, mono.size()) : 0;
        for (size_t i = 0; i < mono.size(); ++i) {
            float sum = 0;
            for (size_t c = 0; c < num_channels; ++c) {
                float gain = signs_[c];
                if (i < fade_length) gain = earlier[c] + (gain - earlier[c]) * i / fade_length;
                sum += gain * interleaved[i * num_channels + c];
            }
            mono[i] = sum / num_channels;
        }
        return mono;
    }

    bool inverts() const { return std::count(signs_.begin(), signs_.end(), -1.f) > 0; }

  private:
    using Signs = std::vector<float>;
    using Signal = std::vector<double>;

    static constexpr size_t step_frames = sample_rate / 2000;
    static constexpr size_t min_steps = 200;
    static constexpr size_t fade_frames = sample_rate / 20;
    static constexpr double min_gain = 6;
    static constexpr double min_share_of_recent = 0.1;
    static constexpr double decay_per_block = 0.5;

    // For each channel, the differences between the sums of consecutive steps.
    static std::vector<Signal> speech_band(const std::vector<float>& interleaved,
                                           size_t num_channels) {
        const size_t num_steps = interleaved.size() / num_channels / step_frames;
        std::vector<Signal> channels(num_channels);
        for (size_t c = 0; c < num_channels; ++c) {
            double previous = 0;
            for (size_t step = 0; step < num_steps; ++step) {
                double sum = 0;
                for (size_t i = step * step_frames; i < (step + 1) * step_frames; ++i) {
                    sum += interleaved[i * num_channels + c];
                }
                if (step > 0) channels[c].push_back(sum - previous);
                previous = sum;
            }
        }
        return channels;
    }

    static double mean_product(const Signal& a, const Signal& b) {
        double sum = 0;
        for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
        return sum / a.size();
    }

    static bool is_quieter(const Signal& a, const Signal& b) {
        return mean_product(a, a) < mean_product(b, b);
    }

    static double power_of_sum(const std::vector<Signal>& channels, const Signs& signs) {
        Signal sum(channels[0].size());
        for (size_t c = 0; c < channels.size(); ++c) {
            for (size_t i = 0; i < sum.size(); ++i) sum[i] += signs[c] * channels[c][i];
        }
        return mean_product(sum, sum);
    }

    // The signs that put every channel in phase with the loudest, and leave the first as it is.
    static Signs aligning_signs(const std::vector<Signal>& channels) {
        const Signal& loudest = *std::max_element(channels.begin(), channels.end(), is_quieter);
        const bool is_first_opposed = mean_product(channels[0], loudest) < 0;
        Signs signs;
        for (const Signal& channel : channels) {
            const bool is_opposed = mean_product(channel, loudest) < 0;
            signs.push_back(is_opposed == is_first_opposed ? 1 : -1);
        }
        return signs;
    }

    void choose_signs(const std::vector<Signal>& channels) {
        if (channels[0].size() < min_steps) return;
        const Signs aligned = aligning_signs(channels);
        const double power = power_of_sum(channels, aligned);
        recent_power_ = std::max(power, decay_per_block * recent_power_);
        const bool cancels = power > min_gain * power_of_sum(channels, signs_);
        if (cancels && power >= min_share_of_recent * recent_power_) signs_ = aligned;
    }

    Signs signs_;
    double recent_power_ = 0;
};
