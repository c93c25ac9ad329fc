// whisper.cpp's `.bin`. `formats/whisper_file.py` describes it.
#include <cmath>

#include "base/mel_filters.h"
#include "file/bin_file.h"
#include "file/whisper.h"

namespace unity {
namespace {

constexpr size_t max_token_bytes = 128;    // GPT-2's longest.
constexpr float filter_tolerance = 1e-6f;  // The largest weight is 0.04.

int64_t read_header_size(Cursor& cursor) {
    const auto size = cursor.read<int32_t>("the header");
    if (size < 1) damaged("its header has a size of ", size);
    return size;
}

WhisperConfig read_whisper_config(Cursor& cursor) {
    WhisperConfig c;
    c.vocab_size = read_header_size(cursor);
    for (WhisperConfig::Stack* stack : {&c.encoder, &c.decoder}) {
        for (int64_t* field :
             {&stack->max_positions, &stack->dim, &stack->num_heads, &stack->depth}) {
            *field = read_header_size(cursor);
        }
    }
    c.num_mel_bins = read_header_size(cursor);
    return c;
}

// The runtime computes its own filters, so a file may have no others.
void check_mel_filters(Cursor& cursor, int64_t num_bins) {
    const int64_t rows = read_header_size(cursor), columns = read_header_size(cursor);
    if (rows != num_bins || columns != num_mel_frequencies) {
        damaged("it claims ", rows, " by ", columns, " mel filters");
    }
    for (int64_t bin = 0; bin < num_bins; ++bin) {
        for (const float weight : mel_filter(bin, num_bins)) {
            if (!(std::abs(cursor.read<float>("the mel filters") - weight) <= filter_tolerance)) {
                bad_file("the file is damaged or not supported: its mel filters are not Whisper's");
            }
        }
    }
}

// A file that came from transformers' folder also has the special tokens of its `vocab.json`.
std::vector<std::string_view> read_text_tokens(Cursor& cursor, int64_t vocab_size) {
    const size_t num_text_tokens = count_text_tokens(vocab_size);
    const auto count = cursor.read<uint32_t>("the tokens");
    if (count < num_text_tokens || count > vocab_size) damaged("it claims ", count, " tokens");
    std::vector<std::string_view> tokens(count);
    for (std::string_view& token : tokens) {
        const auto size = cursor.read<uint32_t>("a token");
        if (size > max_token_bytes) damaged("a token claims ", size, " bytes");
        token = cursor.take(size, "a token");
    }
    tokens.resize(num_text_tokens);
    return tokens;
}

}  // namespace

bool is_whisper_bin(std::string_view bytes) {
    // Only this header has the width twice.
    return is_bin(bytes) && bytes.size() >= 32 && bytes.substr(12, 4) == bytes.substr(28, 4);
}

void read_whisper_bin(Cursor& cursor, ModelFile& file) {
    const WhisperConfig config = read_whisper_config(cursor);
    check_file_type(cursor);
    check_mel_filters(cursor, config.num_mel_bins);
    const std::vector<std::string_view> tokens = read_text_tokens(cursor, config.vocab_size);
    read_bin_tensors(cursor, file);
    declare_whisper(config, file);
    add_whisper_tokens(config, tokens, file);
}

}  // namespace unity
