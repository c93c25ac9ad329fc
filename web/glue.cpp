// What runtime.js calls. An instance of the module holds one model, and runs one call at a time.
//
// Each call returns JSON, which lasts until the next: {"value": ...}, or a failure's "status" and
// "message".
#include <emscripten.h>
#include <emscripten/threading.h>
#include <unity.h>

#include <cstdlib>
#include <istream>
#include <memory>
#include <new>
#include <stdexcept>
#include <streambuf>
#include <vector>

#include "json.h"
#include "sha256.h"
#include "wav.h"

#define EXPORTED extern "C" EMSCRIPTEN_KEEPALIVE

// clang-format off
EM_JS(void, send_piece, (const char* piece), { Module["onPiece"](piece); })
EM_JS(bool, keeps_going, (), { return Module["keepsGoing"](); })
EM_JS(int, read_recording, (char* target, size_t size), { return Module["readBytes"](target, size); })
// clang-format on

namespace {

using json::Json;

// Beside the statuses of unity.h: the recording must be decoded first.
constexpr int not_plain_wav = -1;

// Memory that has grown is never given back, so batches are smaller than in a native build.
constexpr int sentences_at_once = 8;
constexpr int windows_at_once = 2;

struct Failure {
    int status;
    std::string message;
};

unity_model* model = nullptr;
unity_context* context = nullptr;

void check(unity_status status) {
    if (status != UNITY_OK) throw Failure{status, unity_last_error()};
}

template <class Body>
const char* answer(const Body& body) {
    static Json kept;
    const auto failed = [](int status, std::string_view message) {
        return json::object({{"status", json::number(status)}, {"message", json::text(message)}});
    };
    try {
        kept = json::object({{"value", body()}});
    } catch (const Failure& failure) {
        kept = failed(failure.status, failure.message);
    } catch (const std::bad_alloc&) {
        kept = failed(UNITY_ERROR_SYSTEM, "out of memory");
    }
    return kept.c_str();
}

Json word_json(const unity_word& word) {
    return json::object({{"text", json::text(word.text)},
                         {"confidence", json::number(word.confidence)},
                         {"start", json::number(word.start_seconds)},
                         {"end", json::number(word.end_seconds)}});
}

Json segment_json(const unity_segment& segment) {
    const unity_hypothesis& best = segment.hypotheses[0];
    return json::object({{"text", json::text(best.text)},
                         {"source", json::text(segment.source)},
                         {"start", json::number(segment.start_seconds)},
                         {"end", json::number(segment.end_seconds)},
                         {"language", json::text_or_null(segment.language)},
                         {"words", json::array(best.words, best.num_words, word_json)}});
}

// Frees the result. `wav` has read the recording, or is null for a text.
Json translation_json(unity_status status, unity_result* result, const WavReader* wav) {
    const std::unique_ptr<unity_result, void (*)(unity_result*)> owner(result, unity_result_free);
    check(status == UNITY_ERROR_ITEMS ? unity_result_status(result, 0) : status);
    const unity_translation& made = *unity_result_get(result, 0);
    std::vector<std::string> warnings = wav ? wav->warnings() : std::vector<std::string>();
    warnings.insert(warnings.end(), made.warnings, made.warnings + made.num_warnings);
    return json::object({{"text", json::text(made.text)},
                         {"score", json::number(made.score)},
                         {"stopReason", json::text(unity_stop_reason_name(made.stop_reason))},
                         {"language", json::text_or_null(made.language)},
                         {"sourceLanguage", json::text_or_null(made.source_language)},
                         {"segments", json::array(made.segments, made.num_segments, segment_json)},
                         {"warnings", json::array(warnings.data(), warnings.size(), json::text)},
                         {"restored", json::array(made.restored, made.num_restored, json::text)},
                         {"incomplete", json::boolean(wav && wav->is_incomplete())}});
}

bool has_layer(std::string_view name) {
    for (size_t i = 0; i < unity_model_num_layers(model); ++i) {
        if (name == unity_model_layer_name(model, i)) return true;
    }
    return false;
}

Json languages_json() {
    std::vector<const char*> codes;
    for (const char* code;; codes.push_back(code)) {
        check(unity_model_language(model, codes.size(), &code));
        if (!code) return json::array(codes.data(), codes.size(), json::text);
    }
}

// Returns the protocol's table of directions, which has a line for each.
const char* directions_table() {
    for (size_t i = 0; i < unity_model_config_size(model, UNITY_PROTOCOL); ++i) {
        unity_config_entry entry;
        check(unity_model_config_entry(model, UNITY_PROTOCOL, i, &entry));
        if (entry.text && entry.key == std::string_view("directions")) return entry.text;
    }
    return "";
}

unity_options options_with(const char* from, const char* to, int beam_size) {
    unity_options options = unity_model_options(model);
    if (from) options.src_lang = from;
    if (to) options.tgt_lang = to;
    if (beam_size) options.beam_size = beam_size;
    return options;
}

// The bytes of the recording, which stay outside the module's memory until they are needed.
class RecordingBuffer : public std::streambuf {
    int_type underflow() override {
        const int count = read_recording(block_.data(), block_.size());
        setg(block_.data(), block_.data(), block_.data() + count);
        return count ? traits_type::to_int_type(block_[0]) : traits_type::eof();
    }

    std::vector<char> block_ = std::vector<char>(1 << 18);
};

WavReader open_wav(std::istream& file) {
    try {
        return WavReader(file, "the recording");
    } catch (const std::runtime_error& error) {
        throw Failure{not_plain_wav, error.what()};
    }
}

}  // namespace

EXPORTED void* web_resize(void* bytes, size_t size) {
    return std::realloc(bytes, size);
}

EXPORTED const char* web_sha256(const char* bytes, size_t size) {
    return answer([&] { return json::text(Sha256::of({bytes, size})); });
}

// Checks the file, and opens it. Keep its bytes until web_start() returns.
EXPORTED const char* web_open(const char* bytes, size_t size) {
    return answer([&] {
        unity_load_options options{};
        options.struct_size = sizeof(options);
        options.origin = UNITY_FROM_BUFFER;
        options.buffer = bytes;
        options.size_bytes = size;
        check(unity_model_open(&options, &model));
        return "null";
    });
}

// Makes the model ready to run, and describes it. `kernels` may be null.
EXPORTED const char* web_start(int num_threads, const char* kernels) {
    return answer([&] {
        if (kernels) setenv("UNITY_KERNELS", kernels, true);
        check(unity_model_preload(model));
        check(unity_context_new(model, num_threads, &context));
        // Only the thread that JavaScript called can ask it.
        const auto poll = [](void*) {
            return !emscripten_is_main_runtime_thread() || keeps_going();
        };
        unity_context_poll(context, poll, nullptr);
        const bool writes = has_layer("text_decoder");
        return json::object({{"threads", json::number(unity_context_num_threads(context))},
                             {"kernels", json::text(unity_context_kernels(context))},
                             {"readsText", json::boolean(writes && has_layer("text_encoder"))},
                             {"hearsSpeech", json::boolean(writes && has_layer("speech_encoder"))},
                             {"languages", languages_json()},
                             {"directions", json::text(directions_table())}});
    });
}

// In these two, a null or a 0 leaves that option to the model.
EXPORTED const char* web_translate(const char* from, const char* to, int beam_size,
                                   const char* text) {
    return answer([&] {
        unity_options options = options_with(from, to, beam_size);
        options.batch_size = sentences_at_once;
        options.on_text = [](void*, size_t, const char* piece) {
            send_piece(json::text(piece).c_str());
            return true;
        };
        unity_result* result;
        const unity_status status = unity_translate_text(context, &text, 1, &options, &result);
        return translation_json(status, result, nullptr);
    });
}

EXPORTED const char* web_transcribe(const char* from, const char* to, int beam_size,
                                    const char* prompt) {
    return answer([&] {
        unity_options options = options_with(from, to, beam_size);
        options.batch_size = windows_at_once;
        if (prompt) options.prompt = prompt;
        options.on_segment = [](void*, const unity_segment* segment) {
            send_piece(segment_json(*segment).c_str());
            return true;
        };
        RecordingBuffer buffer;
        std::istream file(&buffer);
        WavReader wav = open_wav(file);
        const auto read = [](void* reader, float* samples, size_t capacity) -> int64_t {
            // Silence reaches no graph, and so no poll.
            if (!keeps_going()) return -1;
            return static_cast<WavReader*>(reader)->read(samples, capacity);
        };
        unity_result* result;
        const unity_status status = unity_translate_stream(context, read, &wav, &options, &result);
        return translation_json(status, result, &wav);
    });
}
