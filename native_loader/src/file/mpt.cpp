// MPT's two layouts, llama.cpp's and that of ggml's example, name no layers. So this gives them
// those of `formats/architectures/mpt.py`.
#include "base/byte_spelling.h"
#include "base/unicode.h"
#include "file/declaration.h"
#include "file/pieces.h"

namespace unity {
namespace {

struct MptConfig {
    int64_t d_model, max_seq_len, n_heads, n_layers, vocab_size, ffn_dim;
    double layer_norm_epsilon, alibi_bias_max, clip_qkv;
};

struct Names {
    const char *ours, *gguf, *legacy;
};

constexpr Names block_names[] = {
    {"self_attn_layer_norm", "attn_norm", "norm_1"},
    {"self_attn.qkv_proj", "attn_qkv", "attn.Wqkv"},
    {"self_attn.output_proj", "attn_output", "attn.out_proj"},
    {"ffn_layer_norm", "ffn_norm", "norm_2"},
    {"ffn.inner_proj", "ffn_up", "ffn.up_proj"},
    {"ffn.output_proj", "ffn_down", "ffn.down_proj"},
};

void rename_tensors(int64_t num_blocks, bool is_tied, Declaration& declared) {
    const auto rename = [&](const std::string& ours, const std::string& gguf,
                            const std::string& legacy) {
        declared.rename(gguf, ours);
        declared.rename("transformer." + legacy, ours);
    };
    declared.rename("output", "final_proj");
    rename(is_tied ? "final_proj" : "text_decoder_frontend.embed", "token_embd", "wte");
    declared.tie("text_decoder_frontend.embed", "final_proj");
    rename("text_decoder.layer_norm", "output_norm", "norm_f");
    for (int64_t i = 0; i < num_blocks; ++i) {
        for (const auto& [ours, gguf, legacy] : block_names) {
            rename(concat("text_decoder.layers.", i, ".", ours), concat("blk.", i, ".", gguf),
                   concat("blocks.", i, ".", legacy));
        }
    }
}

// Declares the layers, and gives the file's tensors our names.
void declare_mpt(const MptConfig& c, ModelFile& file) {
    Declaration declared(file);
    declared.check_depth(c.n_layers);
    if (!(c.alibi_bias_max > 0)) bad_file("MPT without ALiBi is not supported");
    rename_tensors(c.n_layers, !file.tensors.count("output.weight"), declared);
    const bool has_bias = file.tensors.count("text_decoder.layers.0.self_attn.qkv_proj.bias");
    const int64_t dim = c.d_model;
    if (dim < 1 || dim > INT32_MAX) bad_file("the file is damaged: it claims a width of ", dim);

    declared.hparams({{"d_model", dim},
                      {"n_heads", c.n_heads},
                      {"n_layers", c.n_layers},
                      {"expansion_ratio", double(c.ffn_dim) / dim},
                      {"max_seq_len", c.max_seq_len},
                      {"vocab_size", c.vocab_size},
                      {"layer_norm_epsilon", c.layer_norm_epsilon},
                      {"no_bias", !has_bias},
                      {"alibi_bias_max", c.alibi_bias_max},
                      {"clip_qkv", c.clip_qkv}});
    const auto norm = [&](const std::string& name) {
        declared.layer(name, "LayerNorm",
                       {{"normalized_shape", dim}, {"eps", c.layer_norm_epsilon}},
                       {{"bias", has_bias}});
    };
    const Declaration::Entries pre_norm = {{"model_dim", dim}, {"norm_order", int64_t{1}}};
    declared.frontend("text_decoder_frontend", c.vocab_size, dim);
    declared.layer("text_decoder", "StandardTransformerDecoder", pre_norm);
    for (int64_t i = 0; i < c.n_layers; ++i) {
        const std::string block = concat("text_decoder.layers.", i);
        declared.layer(block, "StandardTransformerDecoderLayer", pre_norm);
        norm(block + ".self_attn_layer_norm");
        declared.layer(block + ".self_attn", "AlibiAttention",
                       {{"model_dim", dim},
                        {"num_heads", c.n_heads},
                        {"alibi_bias_max", c.alibi_bias_max},
                        {"clip_qkv", c.clip_qkv}});
        declared.linear(block + ".self_attn.qkv_proj", dim, 3 * dim, has_bias);
        declared.linear(block + ".self_attn.output_proj", dim, dim, has_bias);
        norm(block + ".ffn_layer_norm");
        declared.layer(block + ".ffn", "StandardFeedForwardNetwork", {{"model_dim", dim}});
        declared.linear(block + ".ffn.inner_proj", dim, c.ffn_dim, has_bias);
        declared.layer(block + ".ffn.inner_activation", "GELU", {});
        declared.linear(block + ".ffn.output_proj", c.ffn_dim, dim, has_bias);
    }
    norm("text_decoder.layer_norm");
    declared.linear("final_proj", dim, c.vocab_size, false);
    file.metadata.set("general.architecture", std::string("mpt"));
}

void read_legacy_vocabulary(Cursor& cursor, int64_t size, ModelFile& file) {
    if (size < 1 || size_t(size) > max_tokens)
        bad_file("the file is damaged: it claims ", size, " tokens");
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
    read_legacy_vocabulary(cursor, c.vocab_size, file);
    while (cursor.remaining()) {
        const auto rank = cursor.read<uint32_t>("a tensor");
        const auto name_bytes = cursor.read<uint32_t>("a tensor");
        const auto type_id = cursor.read<int32_t>("a tensor");
        if (rank < 1 || rank > 2 || name_bytes > max_name_bytes)
            bad_file("the file is damaged: a tensor's header is wrong");
        Shape shape(rank);
        for (size_t axis = rank; axis-- > 0;) shape[axis] = cursor.read<int32_t>("a tensor");
        const std::string name(cursor.take(name_bytes, "a tensor's name"));
        add_tensor(file, name, take_tensor(cursor, name, type_id, shape));
    }
    declare_mpt(c, file);
}

void interpret_mpt_gguf(ModelFile& file) {
    const auto& tokens = read_tokens(file, "gpt2");
    std::vector<std::string> pieces;
    std::string merges;
    for (size_t id = 0; id < tokens.size(); ++id) {
        const char type = file.vocabulary.types[id];
        pieces.push_back(type == control_token || type == added_token ? spell(tokens[id])
                                                                      : std::string(tokens[id]));
    }
    for (const std::string_view merge : file.string_arrays["tokenizer.ggml.merges"]) {
        merges.append(merges.empty() ? "" : "\n").append(merge);
    }
    set_pieces(file, pieces);
    file.vocabulary.merges = file.hold(merges);

    const auto integer = [&](const char* key) {
        return required_key<int64_t>(file, concat("mpt.", key));
    };
    declare_mpt(
        {integer("embedding_length"), integer("context_length"), integer("attention.head_count"),
         integer("block_count"), int64_t(tokens.size()), integer("feed_forward_length"),
         required_key<double>(file, "mpt.attention.layer_norm_epsilon"),
         file.metadata.get_or("mpt.attention.max_alibi_bias", 0.0),
         file.metadata.get_or("mpt.attention.clamp_kqv", 0.0)},
        file);
}

}  // namespace unity
