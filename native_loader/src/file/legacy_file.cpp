// The file of ggml's MPT example.
#include "base/byte_spelling.h"
#include "base/unicode.h"
#include "file/bin_file.h"
#include "file/mpt.h"
#include "file/pieces.h"

namespace unity {
namespace {

void read_vocabulary(Cursor& cursor, int64_t size, ModelFile& file) {
    if (size < 1 || size_t(size) > max_tokens) damaged("it claims ", size, " tokens");
    std::vector<std::string> pieces;
    std::string types, previous;
    for (int64_t id = 0; id < size; ++id) {
        const std::string stored = cursor.name<uint32_t>("a token");
        const bool is_padding = stored == previous;
        const bool is_control = stored.rfind("<|", 0) == 0 && ends_with(stored, "|>");
        if (is_padding) {
            types += unused_token;
        } else {
            types += is_control ? control_token : normal_token;
        }
        std::string bytes;
        for (const char32_t c : to_code_points(stored)) {
            bytes += c < 256 ? std::string(1, c) : to_utf8({&c, 1});
        }
        pieces.push_back(is_padding ? concat("[PAD", id, "]") : spell(bytes));
        previous = stored;
    }
    set_pieces(file, pieces);
    file.vocabulary.types = file.hold(types);
}

}  // namespace

void read_legacy_mpt(Cursor& cursor, ModelFile& file) {
    MptConfig c;
    for (int64_t* field : {&c.d_model, &c.max_seq_len, &c.n_heads, &c.n_layers, &c.vocab_size}) {
        *field = cursor.read<int32_t>("the header");
    }
    for (double* field : {&c.alibi_bias_max, &c.clip_qkv})
        *field = cursor.read<float>("the header");
    c.ffn_dim = 4 * c.d_model;
    c.layer_norm_epsilon = 1e-5;
    check_file_type(cursor);
    read_vocabulary(cursor, c.vocab_size, file);
    read_bin_tensors(cursor, file);
    declare_mpt(c, file);
}

}  // namespace unity
