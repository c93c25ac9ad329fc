#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "audio/filterbank.h"

namespace unity {

// Fills up to `capacity` 16 kHz samples and returns how many, or 0 at the end.
using SampleReader = std::function<size_t(float* samples, size_t capacity)>;

struct Clip {
    int64_t start_sample;
    std::vector<float> samples;
};

inline double seconds_of(int64_t num_samples) {
    return static_cast<double>(num_samples) / Filterbank::sample_rate;
}

// Returns a whole recording, for raw mode. Throws if it is longer than this, or has NaN or
// infinity.
Clip read_whole(const SampleReader& read, int64_t max_samples);

// Which frames of 10 ms may be speech.
struct Loudness {
    explicit Loudness(const std::vector<float>& samples);

    int64_t size() const { return levels.size(); }
    // Returns the first frame from `start` on whose `is_active` equals `active`, or else the size.
    int64_t find(bool active, int64_t start) const;

    std::vector<float> levels;  // In dB.
    std::vector<bool> is_active;
    int64_t lead, trail;  // How many frames around the active ones may be speech too.

  private:
    void ignore_lone_clicks();
};

// Cuts a recording of any length into clips of speech, holding two clips' worth at a time.
//
// A short recording with little silence at its ends is passed on whole. Speech is told from silence
// and noise by how much its loudness varies, not by how loud it is, so quiet speech is kept.
class Segmenter {
  public:
    // Sentences are cut at the longest pauses, and trimmed closely. Windows cost the same however
    // full they are, so they are cut late, and keep more of the quiet around them.
    enum class Aim { sentences, windows };

    // If `min_pause_seconds` is above 0, every pause that long ends a clip.
    Segmenter(SampleReader read, double max_seconds, double min_pause_seconds,
              Aim aim = Aim::sentences);

    // Returns the next clip, or nothing at the end of the recording.
    std::optional<Clip> next();

  private:
    int64_t find_end(const Loudness& loudness, int64_t first) const;
    Clip take(int64_t start_frame, int64_t end_frame);

    SampleReader read_;
    int64_t max_frames_;
    int64_t min_pause_frames_;
    Aim aim_;
    std::vector<float> buffer_;
    int64_t buffer_start_ = 0;
    bool has_more_ = true;
};

// Returns the stretches of speech between a clip's pauses of this length.
std::vector<Clip> split_at_pauses(const Clip& clip, double min_pause_seconds);

}  // namespace unity
