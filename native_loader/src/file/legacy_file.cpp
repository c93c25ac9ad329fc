// The file of ggml's MPT example.
#include "base/byte_spelling.h"
#include "base/unicode.h"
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

bool is_legacy_mpt(std::string_view bytes) {
    // Meta's file has the high half of a small count where this one has `max_seq_len`.
    return bytes.size() >= 12 && bytes.substr(8, 4).find_first_not_of('\0') != bytes.npos;
}

void read_legacy_mpt(Cursor& cursor, ModelFile& file) {
    MptConfig c;
    for (int64_t* field : {&c.d_model, &c.max_seq_len, &c.n_heads, &c.n_layers, &c.vocab_size}) {
        *field = cursor.read<int32_t>("the header");
    }
    for (double* field : {&c.alibi_bias_max, &c.clip_qkv})
        *field = cursor.read<float>("the header");
    c.ffn_dim = 4 * c.d_model;
    c.layer_norm_epsilon = 1e-5;
    // ggml adds the version of its quantized blocks, times 1000, to the type. Types 0 and 1 are f32
    // and f16.
    const auto file_type = cursor.read<uint32_t>("the header");
    const bool is_quantized = file_type % 1000 > 1;
    const uint32_t blocks_version = file_type / 1000;
    if (is_quantized && blocks_version != 2) {
        bad_file("the file is damaged, or its blocks are older than ggml's of May 2023");
    }
    read_vocabulary(cursor, c.vocab_size, file);
    while (cursor.remaining()) {
        const auto rank = cursor.read<uint32_t>("a tensor");
        const auto name_bytes = cursor.read<uint32_t>("a tensor");
        const auto type_id = cursor.read<int32_t>("a tensor");
        if (rank < 1 || rank > 2 || name_bytes > max_name_bytes)
            damaged("a tensor's header is wrong");
        Shape shape(rank);
        for (size_t axis = rank; axis-- > 0;) shape[axis] = cursor.read<int32_t>("a tensor");
        const std::string name(cursor.take(name_bytes, "a tensor's name"));
        add_tensor(file, name, take_tensor(cursor, name, type_id, shape));
    }
    declare_mpt(c, file);
}

}  // namespace unity
