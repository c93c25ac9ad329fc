// A console that takes the flags and lines of Meta's `unity` program, on the C API alone.
#include <unity.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>

#include "interrupt.h"
#include "speech_output.h"
#include "utf8_console.h"
#include "wav.h"

namespace {

constexpr const char* usage = R"(usage: unity -m MODEL [options]

Reads lines from standard input until `exit` or its end:
  WAV [LANG]   translates a 16 kHz WAV file into LANG, or transcribes it (no LANG, or `unk`)
  TEXT LANG    with --text, translates TEXT into LANG; a model without languages takes TEXT alone,
               and T5 takes a prompt as `TEXT unk`

  -m, --model FILE     a .ggml or GGUF file
      --text           translate text instead of speech
      --from LANG      the language of the input (default for text: the model's)
  -b, --beam-size N    (default: the model's own, or 5)
      --prompt TEXT    names and context, for Whisper to read first
      --temperature X  above 0, Whisper samples (default: 0)
      --truncate       cut a text that is too long for the model
      --speak PATH     say the translations: all in one .wav, or a file for each in a folder
      --speaker N      (default: the language's own)
      --unit-beam-size N  (default: the model's own)
  -t, --threads N      (default: every core)
      --device NAME    cpu, cuda, vulkan or metal, a GPU such as cuda:1, or auto (default: cpu)
      --devices        list the devices that this program can use
  -v, --verbose        print word confidences and language scores
      --max-audio N    the longest piece of audio, in seconds; longer audio is split
                       (at most 15, or 30 for Whisper)
  -M, --mem N          ignored: memory is sized by the input
  -h, --help
)";

constexpr size_t max_languages_shown = 10;

struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Arguments {
    std::string model;
    bool text = false;
    bool verbose = false;
    bool help = false;
    bool list_devices = false;
    int threads = 0;
    const char* device = "cpu";
    const char* src_lang = nullptr;
    int beam_size = 0;
    const char* prompt = nullptr;
    float temperature = 0;
    int max_audio_seconds = 0;
    bool truncate = false;
    const char* speak = nullptr;
    int speaker = -1;
    int unit_beam_size = 0;
};

Arguments parse(char** argv) {
    Arguments arguments;
    while (*++argv) {
        const std::string flag = *argv;
        const auto value = [&] {
            if (!*++argv) throw UsageError(flag + " needs a value");
            return *argv;
        };
        const auto number = [&](int least = 1) {
            const std::string text = value();
            int parsed = -1;
            const char* end = std::from_chars(text.data(), text.data() + text.size(), parsed).ptr;
            if (*end || parsed < least) {
                throw UsageError(flag + " needs a " + (least ? "positive" : "whole") +
                                 " number, not " + text);
            }
            return parsed;
        };
        if (flag == "-m" || flag == "--model") {
            arguments.model = value();
        } else if (flag == "--text") {
            arguments.text = true;
        } else if (flag == "--from") {
            arguments.src_lang = value();
        } else if (flag == "-b" || flag == "--beam-size") {
            arguments.beam_size = number();
        } else if (flag == "--prompt") {
            arguments.prompt = value();
        } else if (flag == "--temperature") {
            const char* text = value();
            char* end;
            arguments.temperature = std::strtof(text, &end);
            if (*end || end == text) throw UsageError(flag + " needs a number, not " + text);
        } else if (flag == "--truncate") {
            arguments.truncate = true;
        } else if (flag == "--speak") {
            arguments.speak = value();
        } else if (flag == "--speaker") {
            arguments.speaker = number(0);
        } else if (flag == "--unit-beam-size") {
            arguments.unit_beam_size = number();
        } else if (flag == "-t" || flag == "--threads") {
            arguments.threads = number();
        } else if (flag == "--device") {
            arguments.device = value();
        } else if (flag == "--devices") {
            arguments.list_devices = true;
        } else if (flag == "-v" || flag == "--verbose") {
            arguments.verbose = true;
        } else if (flag == "--max-audio") {
            arguments.max_audio_seconds = number();
        } else if (flag == "-M" || flag == "--mem") {
            number();
        } else if (flag == "-h" || flag == "--help") {
            arguments.help = true;
        } else {
            throw UsageError("unknown option " + flag);
        }
    }
    const bool needs_model = !arguments.help && !arguments.list_devices;
    if (needs_model && arguments.model.empty()) throw UsageError("no model; pass -m FILE");
    if (!arguments.speak && (arguments.speaker >= 0 || arguments.unit_beam_size)) {
        throw UsageError("--speaker and --unit-beam-size need --speak");
    }
    if (arguments.speak && !is_speech_path(arguments.speak)) {
        throw UsageError("--speak writes WAV, so name a .wav file or a folder");
    }
    return arguments;
}

// The model's own settings, and then the flags.
unity_options options_for(const unity_model* model, const Arguments& arguments) {
    unity_options options = unity_model_options(model);
    options.src_lang = arguments.src_lang;
    options.prompt = arguments.prompt;
    options.temperature = arguments.temperature;
    options.truncate = arguments.truncate;
    options.speaker = arguments.speaker;
    options.unit_beam_size = arguments.unit_beam_size;
    if (arguments.beam_size) options.beam_size = arguments.beam_size;
    if (arguments.max_audio_seconds) {
        options.max_segment_seconds =
            std::min<float>(options.max_segment_seconds, arguments.max_audio_seconds);
    }
    return options;
}

void check(unity_status status) {
    if (status != UNITY_OK) throw std::runtime_error(unity_last_error());
}

template <class T>
auto owned(T* handle, void (*free)(T*)) {
    return std::unique_ptr<T, void (*)(T*)>(handle, free);
}

std::string trimmed(std::string text) {
    if (text.rfind("\xef\xbb\xbf", 0) == 0) text.erase(0, 3);
    text.erase(0, text.find_first_not_of(" \t\r"));
    return text.erase(text.find_last_not_of(" \t\r") + 1);
}

// Returns false at the end of the input.
bool read_line(std::string& line) {
    if (was_interrupted() || !std::getline(std::cin, line)) {
        if (was_interrupted()) return false;
        if (std::cin.bad() || std::ferror(stdin)) throw std::runtime_error("cannot read the input");
        return false;
    }
    std::replace(line.begin(), line.end(), '\0', ' ');  // It would end a C string early.
    line = trimmed(line);
    return true;
}

void flush_output() {
    if (!std::cout.flush()) {
        throw std::system_error(errno, std::generic_category(), "cannot write the output");
    }
}

void print_details(const unity_translation& translation) {
    std::cout << "\nWord level confidence score:\n";
    for (size_t s = 0; s < translation.num_segments; ++s) {
        const unity_hypothesis& best = translation.segments[s].hypotheses[0];
        for (const unity_word* word = best.words; word != best.words + best.num_words; ++word) {
            std::cout << "Word: " << word->text << " | Score: " << word->confidence << '\n';
        }
    }
    if (translation.num_language_scores) std::cout << "\nLID scores:\n";
    for (size_t i = 0; i < std::min(translation.num_language_scores, max_languages_shown); ++i) {
        const unity_language_score& score = translation.language_scores[i];
        std::cout << "Language: " << score.language << " | Score: " << score.probability << '\n';
    }
}

struct Request {
    std::string input;
    std::string language;  // Empty if there is none.
};

bool is_a_file(const std::string& path) {
    std::error_code ignored;
    return std::filesystem::exists(std::filesystem::u8path(path), ignored);
}

// The last word of a line is its language, unless it is Meta's word for none.
Request parse_line(const std::string& line, bool is_text, bool has_languages) {
    const size_t space = line.find_last_of(" \t");
    if (space == std::string::npos || (!is_text && is_a_file(line))) return {line, ""};
    const std::string input = trimmed(line.substr(0, space)), last_word = line.substr(space + 1);
    if (last_word == "unk") return {input, ""};
    return has_languages ? Request{input, last_word} : Request{line, ""};
}

unity_status translate(unity_context* context, const std::string& input, bool is_text,
                       const unity_options& options, unity_result** result, bool& is_whole) {
    if (is_text) {
        const char* text = input.c_str();
        return unity_translate_text(context, &text, 1, &options, result);
    }
    std::ifstream file(std::filesystem::u8path(input), std::ios::binary);
    if (!file) throw std::runtime_error(input + ": " + std::strerror(errno));
    WavReader wav(file, input);
    const auto read = [](void* reader, float* samples, size_t capacity) -> int64_t {
        return static_cast<WavReader*>(reader)->read(samples, capacity);
    };
    const unity_status status = unity_translate_stream(context, read, &wav, &options, result);
    for (const std::string& warning : wav.warnings()) {
        std::cerr << "Warning: " << input << ": " << warning << '\n';
    }
    is_whole = !wav.is_incomplete();
    return status;
}

void answer(const unity_model* model, unity_context* context, const Arguments& arguments,
            const std::string& line, std::optional<SpeechOutput>& speech) {
    const char* first_language;
    check(unity_model_language(model, 0, &first_language));
    const auto [input, language] = parse_line(line, arguments.text, first_language != nullptr);
    unity_options options = options_for(model, arguments);
    if (!language.empty()) options.tgt_lang = language.c_str();

    if (speech) speech->start_line(arguments.text ? "" : input, options);
    unity_result* handle;
    bool is_whole = true;
    const unity_status status =
        translate(context, input, arguments.text, options, &handle, is_whole);
    const auto result = owned(handle, unity_result_free);
    if (speech) speech->end_line(status);
    check(status);
    const unity_translation& translation = *unity_result_get(handle, 0);
    for (size_t i = 0; i < translation.num_warnings; ++i) {
        std::cerr << "Warning: " << translation.warnings[i] << '\n';
    }
    if (!options.tgt_lang && *translation.language)
        std::cerr << "Language: " << translation.language << '\n';
    std::cout << (arguments.text      ? "Translation: "
                  : arguments.verbose ? "Final transcription: "
                                      : "")
              << translation.text << '\n';
    if (arguments.verbose) print_details(translation);
    if (!is_whole) throw std::runtime_error("only part of " + input + " could be read");
}

// Checks the options for speaking, in a language that the model should have.
void check_can_speak(const unity_model* model, unity_context* context, const Arguments& arguments) {
    unity_options options = options_for(model, arguments);
    options.speak = true;
    check(unity_model_spoken_language(model, 0, &options.tgt_lang));
    if (!options.tgt_lang) check(unity_model_language(model, 0, &options.tgt_lang));
    check(unity_options_resolve(context, arguments.text ? UNITY_TASK_TEXT : UNITY_TASK_SPEECH,
                                &options));
}

void print_devices() {
    for (size_t index = 0;; ++index) {
        unity_device device;
        check(unity_device_get(index, &device));
        if (!device.name) return;
        std::cout << device.name << '\t' << device.description << '\n';
    }
}

// A line that fails is reported and the rest are still answered. Returns whether none failed.
bool run(const Arguments& arguments) {
    unity_load_options load{};
    load.struct_size = sizeof(load);
    load.path = arguments.model.c_str();
    load.device = arguments.device;
    unity_model* model;
    check(unity_model_open(&load, &model));
    const auto model_owner = owned(model, unity_model_free);
    unity_context* context;
    check(unity_context_new(model, arguments.threads, &context));
    const auto context_owner = owned(context, unity_context_free);
    std::optional<SpeechOutput> speech;
    std::optional<Interrupts> interrupts;
    if (arguments.speak) {
        check_can_speak(model, context, arguments);
        interrupts.emplace(context);
        speech.emplace(arguments.speak, arguments.model, !arguments.text);
    }

    std::cerr << "Enter " << (arguments.text ? "TEXT LANG" : "WAV [LANG]") << ", or `exit`.\n";
    bool all_answered = true;
    size_t num_fallbacks = 0;
    for (std::string line; read_line(line) && line != "exit";) {
        try {
            if (!line.empty()) answer(model, context, arguments, line, speech);
        } catch (const OutputError&) {
            throw;
        } catch (const std::exception& error) {
            std::cerr << "Error: " << error.what() << '\n';
            all_answered = false;
        }
        for (; unity_context_fallback(context, num_fallbacks); ++num_fallbacks) {
            std::cerr << "Warning: " << unity_model_device(model) << " cannot run "
                      << unity_context_fallback(context, num_fallbacks) << ", so the CPU does\n";
        }
        flush_output();
    }
    if (speech) speech->finish();
    return all_answered && !was_interrupted();
}

}  // namespace

int main(int, char** argv) {
    const Utf8Console console(argv);
    try {
        const Arguments arguments = parse(console.argv());
        if (arguments.help) {
            std::cout << usage;
        } else if (arguments.list_devices) {
            print_devices();
        } else {
            return run(arguments) ? 0 : 1;
        }
        flush_output();
        return 0;
    } catch (const UsageError& error) {
        std::cerr << "Error: " << error.what() << "\n\n" << usage;
        return 2;
    } catch (const std::exception& error) {
        std::cerr << "Error: " << error.what() << '\n';
        return 1;
    }
}
