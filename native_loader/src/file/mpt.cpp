#include "file/mpt.h"

#include <algorithm>

#include "base/byte_spelling.h"

namespace unity {
namespace {

constexpr int64_t max_blocks = 1024;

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

void rename(ModelFile& file, const std::string& ours, std::initializer_list<std::string> theirs) {
    for (const std::string& name : theirs) {
        for (const char* key : {".weight", ".bias"}) {
            auto node = file.tensors.extract(name + key);
            if (!node) continue;
            node.key() = ours + key;
            if (!file.tensors.insert(std::move(node)).inserted) {
                bad_file("the file is damaged: it has ", ours, key, " twice");
            }
        }
    }
}

void rename_tensors(int64_t num_blocks, ModelFile& file) {
    const bool is_tied = !file.tensors.count("output.weight");
    rename(file, "final_proj", {"output"});
    rename(file, is_tied ? "final_proj" : "text_decoder_frontend.embed",
           {"token_embd", "transformer.wte"});
    file.metadata.set("unity.ties.text_decoder_frontend.embed.weight",
                      std::string("final_proj.weight"));
    rename(file, "text_decoder.layer_norm", {"output_norm", "transformer.norm_f"});
    for (int64_t i = 0; i < num_blocks; ++i) {
        for (const auto& [ours, gguf, legacy] : block_names) {
            rename(file, concat("text_decoder.layers.", i, ".", ours),
                   {concat("blk.", i, ".", gguf), concat("transformer.blocks.", i, ".", legacy)});
        }
    }
}

template <class T>
T required_key(const ModelFile& file, const std::string& key) {
    const T* value = file.metadata.get<T>(key);
    if (!value) bad_file("the file lacks the key ", key, ", or it has another type");
    return *value;
}

}  // namespace

void declare_mpt(const MptConfig& c, ModelFile& file) {
    if (c.n_layers < 1 || c.n_layers > std::min<int64_t>(max_blocks, file.tensors.size())) {
        bad_file("the file is damaged or cut short: it claims ", c.n_layers, " layers, and has ",
                 file.tensors.size(), " tensors; download it again");
    }
    if (!(c.alibi_bias_max > 0)) bad_file("MPT without ALiBi is not supported");
    rename_tensors(c.n_layers, file);
    const bool has_bias = file.tensors.count("text_decoder.layers.0.self_attn.qkv_proj.bias");
    const int64_t dim = c.d_model;
    if (dim < 1 || dim > INT32_MAX) bad_file("the file is damaged: it claims a width of ", dim);

    using Entries = std::initializer_list<Config::Entry>;
    for (const auto& [key, value] : Entries{{"d_model", dim},
                                            {"n_heads", c.n_heads},
                                            {"n_layers", c.n_layers},
                                            {"expansion_ratio", double(c.ffn_dim) / dim},
                                            {"max_seq_len", c.max_seq_len},
                                            {"vocab_size", c.vocab_size},
                                            {"layer_norm_epsilon", c.layer_norm_epsilon},
                                            {"no_bias", !has_bias},
                                            {"alibi_bias_max", c.alibi_bias_max},
                                            {"clip_qkv", c.clip_qkv}}) {
        file.hparams.set(key, value);
    }
    const auto layer = [&](const std::string& name, std::string kind, Entries config) {
        file.layer_options.set(name + ".kind", std::move(kind));
        for (const auto& [key, value] : config) file.layer_config.set(join(name, key), value);
    };
    const auto linear = [&](const std::string& name, int64_t from, int64_t to) {
        layer(name, "Linear", {{"input_dim", from}, {"output_dim", to}});
        file.layer_options.set(name + ".bias", has_bias && name != "final_proj");
    };
    const auto norm = [&](const std::string& name) {
        layer(name, "LayerNorm", {{"normalized_shape", dim}, {"eps", c.layer_norm_epsilon}});
        file.layer_options.set(name + ".bias", has_bias);
    };
    const Entries pre_norm = {{"model_dim", dim}, {"norm_order", int64_t{1}}};
    layer("text_decoder_frontend", "TransformerEmbeddingFrontend",
          {{"model_dim", dim}, {"scale", 1.0}});
    layer("text_decoder_frontend.embed", "Embedding",
          {{"num_embeddings", c.vocab_size}, {"embedding_dim", dim}});
    layer("text_decoder", "StandardTransformerDecoder", pre_norm);
    for (int64_t i = 0; i < c.n_layers; ++i) {
        const std::string block = concat("text_decoder.layers.", i);
        layer(block, "StandardTransformerDecoderLayer", pre_norm);
        norm(block + ".self_attn_layer_norm");
        layer(block + ".self_attn", "AlibiAttention",
              {{"model_dim", dim},
               {"num_heads", c.n_heads},
               {"alibi_bias_max", c.alibi_bias_max},
               {"clip_qkv", c.clip_qkv}});
        linear(block + ".self_attn.qkv_proj", dim, 3 * dim);
        linear(block + ".self_attn.output_proj", dim, dim);
        norm(block + ".ffn_layer_norm");
        layer(block + ".ffn", "StandardFeedForwardNetwork", {{"model_dim", dim}});
        linear(block + ".ffn.inner_proj", dim, c.ffn_dim);
        layer(block + ".ffn.inner_activation", "GELU", {});
        linear(block + ".ffn.output_proj", c.ffn_dim, dim);
    }
    norm("text_decoder.layer_norm");
    linear("final_proj", dim, c.vocab_size);
    // A later key of the file may name another.
    file.metadata.set("unity.vocabulary.end_token", std::string("<|endoftext|>"));
}

void interpret_mpt_gguf(ModelFile& file) {
    if (const auto kind = required_key<std::string>(file, "tokenizer.ggml.model"); kind != "gpt2") {
        bad_file("the tokenizer '", kind, "' is not supported; gpt2 is");
    }
    const auto& tokens = file.string_arrays["tokenizer.ggml.tokens"];
    const std::string_view types = file.blobs["tokenizer.ggml.token_type"];
    if (tokens.empty() || types.size() != 4 * tokens.size()) {
        bad_file("the file is damaged: its tokens and their types differ in number");
    }
    std::string pieces, kinds, merges;
    for (size_t id = 0; id < tokens.size(); ++id) {
        const char kind = kinds.append(1, types[4 * id]).back();
        if (id) pieces += '\0';
        pieces += kind == control_token || kind == added_token ? spell(tokens[id])
                                                               : std::string(tokens[id]);
    }
    for (const std::string_view merge : file.string_arrays["tokenizer.ggml.merges"]) {
        merges.append(merges.empty() ? "" : "\n").append(merge);
    }
    file.vocabulary.pieces = file.hold(pieces);
    file.vocabulary.merges = file.hold(merges);
    file.vocabulary.types = file.hold(kinds);

    const auto integer = [&](const char* key) {
        return required_key<int64_t>(file, concat("mpt.", key));
    };
    const auto real = [&](const char* key) {
        const auto* value = file.metadata.get<double>(concat("mpt.attention.", key));
        return value ? *value : 0;
    };
    declare_mpt(
        {integer("embedding_length"), integer("context_length"), integer("attention.head_count"),
         integer("block_count"), int64_t(tokens.size()), integer("feed_forward_length"),
         required_key<double>(file, "mpt.attention.layer_norm_epsilon"), real("max_alibi_bias"),
         real("clamp_kqv")},
        file);
    for (const auto& [theirs, ours] : {std::pair{"eos", "end_token"}, {"eot", "end_of_turn"}}) {
        const std::string key = concat("tokenizer.ggml.", theirs, "_token_id");
        const auto* id = file.metadata.get<int64_t>(key);
        if (!id) continue;
        if (uint64_t(*id) >= tokens.size()) bad_file("the file is damaged: ", key, " is ", *id);
        file.metadata.set(concat("unity.vocabulary.", ours), std::string(tokens[*id]));
    }
}

}  // namespace unity
