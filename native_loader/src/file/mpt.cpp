#include "file/mpt.h"

#include "base/byte_spelling.h"
#include "file/declaration.h"
#include "file/pieces.h"

namespace unity {
namespace {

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

}  // namespace

void declare_mpt(const MptConfig& c, ModelFile& file) {
    Declaration declared(file);
    declared.check_depth(c.n_layers);
    if (!(c.alibi_bias_max > 0)) bad_file("MPT without ALiBi is not supported");
    rename_tensors(c.n_layers, !file.tensors.count("output.weight"), declared);
    const bool has_bias = file.tensors.count("text_decoder.layers.0.self_attn.qkv_proj.bias");
    const int64_t dim = c.d_model;
    if (dim < 1 || dim > INT32_MAX) damaged("it claims a width of ", dim);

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
