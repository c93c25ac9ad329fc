#include "speech_output.h"

#include <algorithm>
#include <cctype>
#include <cstdio>

#include "interrupt.h"

namespace {

namespace fs = std::filesystem;

bool has_wav_suffix(const fs::path& path) {
    std::string suffix = path.extension().u8string();
    for (char& c : suffix) c = std::tolower(static_cast<unsigned char>(c));
    return suffix == ".wav";
}

bool is_numbered_sound(const fs::directory_entry& entry) {
    const std::string stem = entry.path().stem().u8string();
    return has_wav_suffix(entry) && stem.size() >= 4 &&
           stem.find_first_not_of("0123456789") == std::string::npos;
}

void check_distinct(const fs::path& input, const fs::path& output) {
    std::error_code ignored;
    if (fs::equivalent(input, output, ignored)) {
        throw OutputError(input.u8string() +
                          " is the output too, and would be lost; choose another name");
    }
}

void check_folder(const fs::path& folder, bool reads_recordings) {
    if (!fs::exists(folder)) return;
    if (!fs::is_directory(folder)) {
        throw OutputError(folder.u8string() +
                          " is a file; name a folder, or a file that ends in .wav");
    }
    // A later line may name one of these, by which time an earlier line would have replaced it.
    const fs::directory_iterator files(folder);
    if (reads_recordings && std::any_of(begin(files), end(files), is_numbered_sound)) {
        throw OutputError(folder.u8string() +
                          " has numbered recordings, which would be lost; choose another folder");
    }
}

}  // namespace

bool is_speech_path(const std::string& path) {
    if (path.empty() || path == "-") return false;
    const fs::path named = fs::u8path(path);
    return has_wav_suffix(named) || !named.has_extension() || fs::is_directory(named);
}

SpeechOutput::SpeechOutput(const std::string& path, const std::string& model, bool reads_recordings)
    : path_(fs::u8path(path)), is_one_file_(has_wav_suffix(path_) && !fs::is_directory(path_)) {
    if (is_one_file_) {
        check_distinct(fs::u8path(model), path_);
        writer_.emplace(path_);
    } else {
        check_folder(path_, reads_recordings);
    }
}

void SpeechOutput::start_line(const std::string& input, unity_options& options) {
    if (!is_one_file_) {
        char name[16];
        std::snprintf(name, sizeof(name), "%04d.wav", ++num_lines_);
        writer_.emplace(path_ / name);
    }
    check_distinct(fs::u8path(input), writer_->path());
    options.speak = true;
    options.user = &*writer_;
    options.on_audio = [](void* writer, size_t, const float* samples, size_t count) {
        return static_cast<WavWriter*>(writer)->write(samples, count);
    };
}

void SpeechOutput::end_line(unity_status status) {
    // Unless the user cancelled, the writer has failed, and this says why.
    if (status == UNITY_CANCELLED && !was_interrupted()) writer_->finish();
    if (status != UNITY_OK) return;
    has_answers_ = true;
    if (!is_one_file_) writer_->finish();
}

void SpeechOutput::finish() {
    if (is_one_file_ && has_answers_) writer_->finish();
}
