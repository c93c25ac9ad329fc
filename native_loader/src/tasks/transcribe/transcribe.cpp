// A batch takes a new window whenever one finishes, from each open recording in turn.
#include "tasks/transcribe/transcribe.h"

#include <algorithm>
#include <chrono>
#include <list>

#include "tasks/transcribe/transcript.h"

namespace unity {
namespace {

// By default a batch has enough windows for this many beams. Each window holds the keys and values
// of all its positions, so there are never many.
constexpr int32_t beams_per_batch = 20, fewest_windows = 4, most_windows = 8;
constexpr size_t max_open_recordings = 16;
// A recording that takes this long to give a window is taken to be live.
constexpr std::chrono::seconds slow_reading{2};

struct OpenRecording {
    Recording recording;
    std::optional<Transcript> transcript = {};
    std::optional<Error> error = {};
    size_t num_running = 0;
    bool is_live = false;

    // Waiting for a live recording's next window would hold up the text of its last.
    bool can_give() const {
        return !error && transcript->has_windows() && !(is_live && num_running);
    }
    bool is_done() const { return !num_running && !can_give(); }
};

class WindowBatch {
  public:
    WindowBatch(const Engine& engine, const unity_options& options)
        : engine_(engine),
          model_(engine),
          scorer_(model_.new_scorer(options.exact)),
          searches_(engine.lexicon.special, options),
          capacity_(options.batch_size
                        ? options.batch_size
                        : std::clamp(beams_per_batch / std::max(1, options.beam_size),
                                     fewest_windows, most_windows)) {
        check_range("batch_size", options.batch_size, 0, 4096);
    }

    void run(const NextRecording& next) {
        do {
            // One window joins at each step, since a step holds all that joins it in f32.
            bool has_joined = false;
            while (!has_joined && running_.size() < capacity_) {
                const bool has_opened = open_.size() < max_open_recordings && open(next());
                const auto giver = next_giver();
                if (giver == open_.end() && !has_opened) break;
                has_joined = giver != open_.end() && admit(giver);
                close_finished();
            }
            if (searches_.size()) step();
            close_finished();
        } while (!open_.empty() || open(next()));
    }

  private:
    using Open = std::list<OpenRecording>::iterator;

    struct Running {
        OpenRecording& owner;
        Window window;
    };

    void attempt(OpenRecording& owner, const std::function<void()>& work) {
        if (!owner.error) owner.error = fault_of_recording(work);
    }

    bool open(std::optional<Recording> recording) {
        if (!recording) return false;
        OpenRecording& added = open_.emplace_back();
        added.recording = std::move(*recording);
        attempt(added, [&] { added.transcript.emplace(engine_, model_, added.recording); });
        return true;
    }

    // Returns the recording that has the fewest windows running, and of those has waited longest.
    Open next_giver() {
        Open best = open_.end();
        for (Open each = open_.begin(); each != open_.end(); ++each) {
            if (each->can_give() &&
                (best == open_.end() || each->num_running < best->num_running)) {
                best = each;
            }
        }
        return best;
    }

    // Returns whether the recording had a window.
    bool admit(Open giver) {
        open_.splice(open_.end(), open_, giver);
        std::optional<Window> window;
        const auto start = std::chrono::steady_clock::now();
        attempt(*giver, [&] { window = giver->transcript->next_window(); });
        if (!window) return false;
        if (window->num_splits == 0) {  // A part of an earlier window takes no reading.
            giver->is_live = std::chrono::steady_clock::now() - start > slow_reading;
        }
        window->encoded = model_.encode(window->clip);
        window->memory = scorer_.add(window->encoded);
        ++giver->num_running;
        running_.emplace(next_id_, Running{*giver, std::move(*window)});
        search(next_id_++);
        return true;
    }

    void search(size_t id) {
        const auto& [owner, window] = running_.at(id);
        const SearchRequest request = owner.transcript->request_for(window);
        searches_.add(request.prompt, id, request.special, request.options);
    }

    void step() {
        const auto fail = [&](size_t id, const Error& error) {
            attempt(running_.at(id).owner, [&] { throw error; });
            release(id);
        };
        for (auto& [id, result] : searches_.step(scorer_, fail)) {
            Running& own = running_.at(id);
            bool goes_on = false;
            attempt(own.owner, [&, &found = result] {
                goes_on = own.owner.transcript->take(own.window, std::move(found));
            });
            if (goes_on) {
                scorer_.add_again(own.window.memory);
                search(id);
            } else {
                release(id);
            }
        }
    }

    void release(size_t id) {
        --running_.at(id).owner.num_running;
        running_.erase(id);
    }

    void close_finished() {
        open_.remove_if([](OpenRecording& each) {
            if (!each.is_done()) return false;
            each.recording.on_done(each.error ? Translation() : each.transcript->finish(),
                                   each.error);
            return true;
        });
    }

    const Engine& engine_;
    const WindowModel model_;
    DecoderScorer scorer_;
    std::list<OpenRecording> open_;
    Searches searches_;
    const size_t capacity_;
    std::map<size_t, Running> running_;
    size_t next_id_ = 0;
};

}  // namespace

void transcribe(const Engine& engine, const NextRecording& next, const unity_options& options) {
    WindowBatch(engine, options).run(next);
}

Direction transcript_direction(const Engine& engine, const unity_options& options) {
    check_range("batch_size", options.batch_size, 0, 4096);
    return Transcript(engine, WindowModel(engine), {{}, options, {}, {}}).direction();
}

std::optional<Error> fault_of_recording(const std::function<void()>& work) {
    try {
        work();
        return std::nullopt;
    } catch (const Error& error) {
        if (error.status != UNITY_ERROR_INPUT && !dynamic_cast<const GaveUp*>(&error)) throw;
        return error;
    }
}

}  // namespace unity
