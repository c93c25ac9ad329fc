#include <algorithm>
#include <utility>

#include "api/options.h"
#include "api/result.h"
#include "tasks/transcribe/transcribe.h"

using namespace unity;

namespace {

SampleReader reader_of(unity_read_samples read, void* user) {
    return [=](float* target, size_t capacity) {
        const int64_t count = required(read, "read")(user, target, capacity);
        if (count < 0) throw GaveUp("the audio's reader failed");
        return std::min<size_t>(count, capacity);
    };
}

OnSegment announcer_of(const unity_options& options) {
    return [on_segment = options.on_segment, user = options.user](const Segment& segment) {
        if (!on_segment) return;
        unity_result owner;
        const unity_segment view = owner.view_of(segment);
        if (!on_segment(user, &view)) throw GaveUp("on_segment gave up");
    };
}

void translate_recordings(const Engine& engine, const NextRecording& next,
                          const unity_options& options) {
    if (hears_windows(engine.model)) return transcribe(engine, next, options);
    while (const std::optional<Recording> each = next()) {
        Translation translation;
        const std::optional<Error> error = fault_of_recording([&] {
            translation = translate_speech(engine, each->read, each->options, each->on_segment);
        });
        each->on_done(std::move(translation), error);
    }
}

unity_status translate_from(unity_context* context, const SampleReader& read,
                            const unity_options* given, unity_result** result) {
    return with_result(context, result, [&](unity_result& made, const LoadedModel& loaded) {
        const unity_options options = completed(given, &loaded);
        const auto keep = [&](Translation translation, const std::optional<Error>& error) {
            if (error) throw *error;
            made.add(made.view_of(made.keep(std::move(translation))));
        };
        bool is_given = false;
        const auto only = [&]() -> std::optional<Recording> {
            if (std::exchange(is_given, true)) return std::nullopt;
            return Recording{read, options, announcer_of(options), keep};
        };
        translate_recordings(context->engine(), only, options);
    });
}

}  // namespace

unity_status unity_translate_audio(unity_context* context, const float* samples, size_t num_samples,
                                   const unity_options* options, unity_result** result) {
    const auto read = [&](float* target, size_t capacity) {
        const size_t count = std::min(capacity, num_samples);
        if (count) std::copy_n(required(samples, "samples"), count, target);
        samples += count;
        num_samples -= count;
        return count;
    };
    return translate_from(context, std::cref(read), options, result);
}

unity_status unity_translate_stream(unity_context* context, unity_read_samples read, void* user,
                                    const unity_options* options, unity_result** result) {
    return translate_from(context, reader_of(read, user), options, result);
}

unity_status unity_translate_recordings(unity_context* context, unity_next_recording next,
                                        unity_recording_done done, void* user,
                                        const unity_options* options) {
    return guarded([&] {
        const Claim claim(context, "context");
        required(done, "done");
        const LoadedModel* loaded = context->loaded.get();
        const auto take = [&]() -> std::optional<Recording> {
            unity_recording given{};
            const int32_t count = required(next, "next")(user, &given);
            if (count < 0) throw Error(UNITY_CANCELLED, "`next` gave up");
            if (count == 0) return std::nullopt;
            const auto on_done = [=](Translation translation, const std::optional<Error>& error) {
                unity_result result;
                result.items.push_back({result.view_of(translation), error});
                if (!done(given.user, &result)) throw Error(UNITY_CANCELLED, "`done` gave up");
            };
            const unity_options own = completed(given.options ? given.options : options, loaded);
            return Recording{reader_of(given.read, given.user), own, announcer_of(own), on_done};
        };
        translate_recordings(context->engine(), take, completed(options, loaded));
    });
}
