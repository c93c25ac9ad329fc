#include "audio/segmenter.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/portable.h"

namespace unity {
namespace {

// All times here are in frames of 10 ms, and levels in dB relative to full scale.
constexpr int64_t frame_samples = Filterbank::hop_samples;
constexpr int64_t frames_per_second = Filterbank::sample_rate / frame_samples;
constexpr int64_t min_speech = 16;  // Anything briefer is a click.
constexpr int64_t lead_margin = 8;  // This much is kept around speech, for its soft edges.
constexpr int64_t trail_margin = 12;
// A recording is left whole only if the quiet at either end is at most this long.
constexpr int64_t max_untrimmed = 25;
constexpr int64_t min_useful_pause = 10;
constexpr int64_t window_margin = 50;
// A window ends in a dip of this length, which the closing of a consonant does not fill. Each dB
// by which the dip lies under the second on either side is worth giving up half a second for.
constexpr int64_t dip_length = 20, frames_per_db = 50;
constexpr float ample_dip = 30;
// Sound this brief, with this much quiet on both sides, is no word and does not end a pause.
constexpr int64_t max_lone_click = 8;
constexpr int64_t quiet_around_click = 40;
constexpr int64_t steady_length = 40;  // No speech stays within `steady_range` for this long.

constexpr float digital_silence = -120;
constexpr float speech_range = 9;  // Steady noise varies by 2 to 4 dB, and speech by over 20.
constexpr float loud = -30;        // Sound this loud may be speech in noise, which varies less.
constexpr float noisy_speech_range = 5;
constexpr float clear_range = 25;
constexpr float steady_range = 3.5;

// A second-order Butterworth filter.
class Biquad {
  public:
    Biquad(double cutoff_hz, bool is_high_pass) {
        const double k = std::tan(3.141592653589793 * cutoff_hz / Filterbank::sample_rate);
        const double norm = 1 / (1 + std::sqrt(2) * k + k * k);
        b0_ = is_high_pass ? norm : k * k * norm;
        b1_ = is_high_pass ? -2 * b0_ : 2 * b0_;
        a1_ = 2 * (k * k - 1) * norm;
        a2_ = (1 - std::sqrt(2) * k + k * k) * norm;
    }

    double operator()(double x) {
        double y = b0_ * x + z1_;
        if (std::abs(y) < 1e-20) y = 0;  // Subnormal numbers are slow.
        z1_ = b1_ * x - a1_ * y + z2_;
        z2_ = b0_ * x - a2_ * y;
        return y;
    }

  private:
    double b0_, b1_, a1_, a2_;
    double z1_ = 0, z2_ = 0;
};

// Returns the level of the 30 ms around each frame. It is measured in the band where speech
// outweighs both hum and hiss.
std::vector<float> frame_levels(const std::vector<float>& samples) {
    std::vector<double> energies((samples.size() + frame_samples - 1) / frame_samples);
    Biquad high_pass(300, true), low_pass(3000, false);
    for (size_t i = 0; i < samples.size(); ++i) {
        const double filtered = low_pass(high_pass(double{samples[i]} - samples[0]));
        energies[i / frame_samples] += filtered * filtered;
    }
    std::vector<float> levels;
    for (size_t i = 0; i < energies.size(); ++i) {
        const size_t first = std::max<size_t>(i, 1) - 1, end = std::min(i + 2, energies.size());
        double sum = 0;
        for (size_t j = first; j < end; ++j) sum += energies[j];
        const size_t count =
            std::min<size_t>(end * frame_samples, samples.size()) - first * frame_samples;
        levels.push_back(std::max<float>(digital_silence, 10 * std::log10(sum / count + 1e-30)));
    }
    return levels;
}

// Returns the levels with every steady stretch made silent. However loud, such a stretch is noise
// or a tone.
std::vector<float> varying_levels(const std::vector<float>& levels) {
    std::vector<float> varying = levels;
    for (size_t start = 0; start + steady_length <= levels.size(); ++start) {
        const auto [low, high] =
            std::minmax_element(&levels[start], &levels[start] + steady_length);
        if (*high - *low < steady_range)
            std::fill_n(&varying[start], steady_length, digital_silence);
    }
    return varying;
}

float nth_lowest(std::vector<float> levels, int64_t n) {
    const auto nth = levels.begin() + std::max<int64_t>(0, n);
    std::nth_element(levels.begin(), nth, levels.end());
    return *nth;
}

// Returns the highest level that is reached by enough frames to be speech.
float speech_peak(const std::vector<float>& varying) {
    return nth_lowest(varying, static_cast<int64_t>(varying.size()) - min_speech);
}

// A window's text is judged too, so its sound gets the benefit of the doubt however quiet it is.
bool has_speech(std::vector<float> levels, Segmenter::Aim aim) {
    if (static_cast<int64_t>(levels.size()) < min_speech) return false;
    const float peak = speech_peak(varying_levels(levels));
    // Without this, noise beside digital silence would look as if it varied.
    levels.erase(std::remove(levels.begin(), levels.end(), digital_silence), levels.end());
    if (levels.empty()) return false;
    const bool may_be_in_noise = peak > loud || aim == Segmenter::Aim::windows;
    return peak - nth_lowest(levels, levels.size() / 10) >=
           (may_be_in_noise ? noisy_speech_range : speech_range);
}

// Returns the clip without digital silence at its ends. That is far below any real pause, and would
// skew the clip's standardised features.
Clip without_silent_edges(Clip clip) {
    std::vector<float>& samples = clip.samples;
    const auto is_sound = [](float sample) { return std::abs(sample) > 1e-7f; };
    const int64_t tail =
        std::find_if(samples.rbegin(), samples.rend(), is_sound) - samples.rbegin();
    if (tail >= frame_samples) samples.resize(samples.size() - tail);
    const int64_t lead = std::find_if(samples.begin(), samples.end(), is_sound) - samples.begin();
    if (lead >= frame_samples) {
        samples.erase(samples.begin(), samples.begin() + lead);
        clip.start_sample += lead;
    }
    return clip;
}

// Dips are judged by the speech around them, since a room's own noise is active in a recording
// that has digital silence too.
int64_t latest_good_dip(const Loudness& loudness, int64_t earliest, int64_t limit) {
    const auto loudest = [&](int64_t middle, int64_t reach) {
        const auto levels = loudness.levels.begin();
        return *std::max_element(levels + std::max<int64_t>(0, middle - reach),
                                 levels + std::min(loudness.size(), middle + reach));
    };
    int64_t best = earliest;
    float best_worth = 0;
    for (int64_t frame = earliest; frame < std::min(limit, loudness.size()); ++frame) {
        const int64_t start = std::max<int64_t>(0, frame - dip_length / 2);
        const bool is_pause = loudness.find(true, start) >= start + dip_length;
        const float depth = loudest(frame, frames_per_second) - loudest(frame, dip_length / 2);
        const float worth =
            frame + frames_per_db * (is_pause ? ample_dip : std::min(depth, ample_dip));
        if (worth > best_worth) best = frame;
        best_worth = std::max(best_worth, worth);
    }
    while (!loudness.is_active[best] && !loudness.is_active[best - 1]) --best;
    return best;
}

// Reads until `samples` has `size` of them. Returns false if the recording ended first.
bool fill(const SampleReader& read, std::vector<float>& samples, size_t size) {
    while (samples.size() < size) {
        const size_t held = samples.size();
        samples.resize(std::min<size_t>(size, held + Filterbank::sample_rate));
        const size_t count = read(&samples[held], samples.size() - held);
        samples.resize(held + count);
        if (count == 0) return false;
        if (!are_finite(&samples[held], count)) bad_input("the audio contains NaN or infinity");
    }
    return true;
}

}  // namespace

Loudness::Loudness(const std::vector<float>& samples) : levels(frame_levels(samples)) {
    const std::vector<float> varying = varying_levels(levels);
    const float floor = nth_lowest(levels, size() / 30), peak = speech_peak(varying);
    // The threshold is just above the noise. If there is next to no noise, it is as far below the
    // peak as speech goes.
    const float threshold = std::max(floor + std::clamp((peak - floor) / 2, 0.f, 5.f), peak - 70);
    for (const float level : varying) is_active.push_back(level > threshold);
    // Noise hides more of the soft edges of speech, so a noisy recording gets wider margins.
    const int64_t factor = peak - floor < clear_range ? 3 : 1;
    lead = factor * lead_margin;
    trail = factor * trail_margin;
    if (factor == 1) ignore_lone_clicks();  // Of speech in noise, only such peaks may show.
}

void Loudness::ignore_lone_clicks() {
    int64_t last_end = -quiet_around_click;
    for (int64_t start = find(true, 0); start < size();) {
        const int64_t end = find(false, start), next = find(true, end);
        const int64_t quiet = std::min(start - last_end, next - end);
        if (end - start <= max_lone_click && quiet >= quiet_around_click) {
            std::fill(is_active.begin() + start, is_active.begin() + end, false);
        }
        last_end = end;
        start = next;
    }
}

int64_t Loudness::find(bool active, int64_t start) const {
    while (start < size() && is_active[start] != active) ++start;
    return start;
}

Clip read_whole(const SampleReader& read, int64_t max_samples) {
    Clip whole{0, {}};
    if (fill(read, whole.samples, max_samples + 1)) {
        bad_input("raw mode does not split audio, and takes at most ", seconds_of(max_samples),
                  " s");
    }
    return whole;
}

Segmenter::Segmenter(SampleReader read, double max_seconds, double min_pause_seconds, Aim aim)
    : read_(std::move(read)),
      max_frames_(std::lround(max_seconds * frames_per_second)),
      // Measuring over 30 ms makes a pause look two frames shorter than it is.
      min_pause_frames_(min_pause_seconds > 0
                            ? std::max(1L, std::lround(min_pause_seconds * frames_per_second) - 2)
                            : 0),
      aim_(aim) {}

std::optional<Clip> Segmenter::next() {
    while (true) {
        const size_t capacity = (2 * max_frames_ + min_pause_frames_) * frame_samples;
        has_more_ = has_more_ && fill(read_, buffer_, capacity);
        if (buffer_.empty()) return std::nullopt;
        Loudness loudness(buffer_);
        if (aim_ == Aim::windows) {
            loudness.lead = loudness.trail = std::min(window_margin, max_frames_ / 10);
        }
        const int64_t size = loudness.size();
        const bool is_short = buffer_start_ == 0 && !has_more_ && size <= max_frames_;
        const int64_t first = has_speech(loudness.levels, aim_) ? loudness.find(true, 0) : size;
        if (first == size || (has_more_ && first > max_frames_ - loudness.trail)) {
            // Keeps enough that speech which has only just begun is seen whole next time.
            const int64_t dropped = has_more_ ? std::min(first - loudness.lead, max_frames_) : size;
            take(dropped, dropped);
            continue;
        }
        const int64_t end = find_end(loudness, first);
        const int64_t next_speech = loudness.find(true, end);
        const bool is_tight = first <= max_untrimmed && size - end <= max_untrimmed;
        if (is_short && next_speech == size && is_tight) return without_silent_edges(take(0, size));
        const int64_t pause = next_speech == size ? size - end : (next_speech - end) / 2;
        const int64_t start = std::max<int64_t>(0, first - loudness.lead);
        const int64_t stop = end + std::min(loudness.trail, pause);
        Clip clip = take(start, aim_ == Aim::windows ? std::min(stop, start + max_frames_) : stop);
        if (has_speech(frame_levels(clip.samples), aim_))
            return without_silent_edges(std::move(clip));
    }
}

// Returns the frame at which the speech that starts at `first` should stop.
int64_t Segmenter::find_end(const Loudness& loudness, int64_t first) const {
    // A sentence may run over by its margin, but a window may not.
    const bool is_window = aim_ == Aim::windows;
    const int64_t margin = is_window ? std::min(first, loudness.lead) : 0;
    const int64_t limit =
        first + max_frames_ - (is_window ? margin + trail_margin : loudness.lead + loudness.trail);
    const int64_t earliest = first + max_frames_ / 5;
    int64_t best = 0, best_length = min_useful_pause - 1;
    for (int64_t start = loudness.find(false, first); start <= limit;) {
        const int64_t stop = loudness.find(true, start);
        if (stop == loudness.size() || (min_pause_frames_ && stop - start >= min_pause_frames_)) {
            return start;
        }
        if (stop >= earliest && stop - start >= best_length) {
            best = start;
            best_length = stop - start;
        }
        start = loudness.find(false, stop);
    }
    if (!has_more_ && loudness.size() - first + margin <= max_frames_) return loudness.size();
    if (is_window) return latest_good_dip(loudness, (first + limit) / 2, limit);
    if (best) return best;
    // There is no pause at all, so cut at the quietest moment of the second half.
    const auto levels = loudness.levels.begin();
    return std::min_element(levels + (first + limit) / 2, levels + limit) - levels;
}

// Returns the clip between two frames, and drops the buffer up to `end_frame`.
Clip Segmenter::take(int64_t start_frame, int64_t end_frame) {
    const auto at = [&](int64_t frame) {
        return buffer_.begin() + std::min<size_t>(frame * frame_samples, buffer_.size());
    };
    Clip clip{buffer_start_ + start_frame * frame_samples, {at(start_frame), at(end_frame)}};
    buffer_start_ += at(end_frame) - buffer_.begin();
    buffer_.erase(buffer_.begin(), at(end_frame));
    return clip;
}

std::vector<Clip> split_at_pauses(const Clip& clip, double min_pause_seconds) {
    size_t position = 0;
    const auto read = [&](float* samples, size_t capacity) {
        const size_t count = std::min(capacity, clip.samples.size() - position);
        std::copy_n(clip.samples.begin() + position, count, samples);
        position += count;
        return count;
    };
    const double ample_seconds = 1.0 + seconds_of(clip.samples.size());
    Segmenter segmenter(read, ample_seconds, min_pause_seconds);
    std::vector<Clip> parts;
    while (std::optional<Clip> part = segmenter.next()) {
        part->start_sample += clip.start_sample;
        parts.push_back(std::move(*part));
    }
    return parts;
}

}  // namespace unity
