// llama.cpp's layout of T5 names no layers, so this gives it those of
// `formats/architectures/t5.py`.
#include <cmath>

#include "file/declaration.h"
#include "file/pieces.h"

namespace unity {
namespace {

constexpr int64_t max_distance = 128;  // llama.cpp has no key for it.

int64_t size_key(const ModelFile& file, const std::string& key) {
    const auto size = required_key<int64_t>(file, "t5." + key);
    if (size < 1 || size > INT32_MAX) damaged("t5.", key, " is ", size);
    return size;
}

// Each method takes our name for a layer, and llama.cpp's name for it.
class T5Declaration : public Declaration {
  public:
    T5Declaration(ModelFile& file, int64_t vocabulary_size)
        : Declaration(file),
          vocabulary_size_(vocabulary_size),
          dim_(size_key(file, "embedding_length")),
          ffn_dim_(size_key(file, "feed_forward_length")),
          num_heads_(size_key(file, "attention.head_count")),
          head_dim_(size_key(file, "attention.key_length")),
          num_buckets_(size_key(file, "attention.relative_buckets_count")),
          eps_(required_key<double>(file, "t5.attention.layer_norm_rms_epsilon")),
          is_gated_(file.tensors.count("enc.blk.0.ffn_gate.weight")) {
        const int64_t encoder_depth = size_key(file, "block_count");
        const auto decoder_depth = file.metadata.get_or("t5.decoder_block_count", encoder_depth);
        check_depth(encoder_depth);
        check_depth(decoder_depth);
        const bool is_tied = !file.tensors.count("output.weight");
        // llama.cpp does not record whether the decoder's output is scaled. The first T5 scales it,
        // and can be recognised because it is tied and has no gates.
        const bool scales_output =
            file.metadata.get_or("unity.hparams.scale_decoder_outputs", is_tied || !is_gated_);
        hparams({{"vocab_size", vocabulary_size},
                 {"d_model", dim_},
                 {"d_kv", head_dim_},
                 {"d_ff", ffn_dim_},
                 {"num_layers", encoder_depth},
                 {"num_decoder_layers", decoder_depth},
                 {"num_heads", num_heads_},
                 {"relative_attention_num_buckets", num_buckets_},
                 {"relative_attention_max_distance", max_distance},
                 {"layer_norm_epsilon", eps_},
                 {"dense_act_fn", std::string(is_gated_ ? "gelu_new" : "relu")},
                 {"is_gated_act", is_gated_},
                 {"scale_decoder_outputs", scales_output},
                 {"n_positions", size_key(file, "context_length")}});

        const std::string table = is_tied ? "final_proj" : "text_encoder_frontend.embed";
        rename("token_embd", table);
        tie("text_encoder_frontend.embed", table);
        tie("text_decoder_frontend.embed", table);
        stack("text_encoder", "enc", encoder_depth, 1);
        stack("text_decoder", "dec", decoder_depth, scales_output ? 1 / std::sqrt(dim_) : 1);
        projection("final_proj", "output", dim_, vocabulary_size);
    }

  private:
    void stack(const std::string& ours, const std::string& theirs, int64_t depth, double scale) {
        const bool is_decoder = theirs == "dec";
        const std::string kind =
            is_decoder ? "StandardTransformerDecoder" : "StandardTransformerEncoder";
        const Entries pre_norm = {{"model_dim", dim_}, {"norm_order", int64_t{1}}};
        frontend(ours + "_frontend", vocabulary_size_, dim_);
        layer(ours, kind, pre_norm);
        for (int64_t i = 0; i < depth; ++i) {
            const std::string block = concat(ours, ".layers.", i), blk = concat(theirs, ".blk.", i);
            layer(block, kind + "Layer", pre_norm);
            attention(block + ".self_attn", blk + ".attn", is_decoder);
            position_bias(block + ".self_attn.position_bias", blk + ".attn_rel_b", !is_decoder);
            tie(block + ".self_attn.position_bias", ours + ".layers.0.self_attn.position_bias");
            if (is_decoder) attention(block + ".encoder_decoder_attn", blk + ".cross_attn", false);
            feed_forward(block + ".ffn", blk + ".ffn");
        }
        norm(ours + ".layer_norm", theirs + ".output_norm", scale);
    }

    void attention(const std::string& ours, const std::string& theirs, bool is_causal) {
        const int64_t inner_dim = num_heads_ * head_dim_;
        norm(ours + "_layer_norm", theirs + "_norm", 1);
        layer(ours, "MultiheadAttention", {{"model_dim", dim_}, {"num_heads", num_heads_}},
              {{"causal", is_causal}, {"scale", 1.0}});
        for (const char* role : {"q", "k", "v"}) {
            projection(concat(ours, ".", role, "_proj"), concat(theirs, "_", role), dim_,
                       inner_dim);
        }
        projection(ours + ".output_proj", theirs + "_o", inner_dim, dim_);
    }

    void position_bias(const std::string& ours, const std::string& theirs, bool is_bidirectional) {
        rename(theirs, ours);
        layer(ours, "RelativePositionBias",
              {{"num_heads", num_heads_},
               {"num_buckets", num_buckets_},
               {"max_distance", max_distance},
               {"bidirectional", is_bidirectional}});
    }

    void feed_forward(const std::string& ours, const std::string& theirs) {
        norm(ours + "_layer_norm", theirs + "_norm", 1);
        layer(ours, is_gated_ ? "GatedFeedForwardNetwork" : "StandardFeedForwardNetwork",
              {{"model_dim", dim_}});
        if (is_gated_) {
            projection(ours + ".gate_proj", theirs + "_gate", dim_, ffn_dim_);
            layer(ours + ".gate_activation", "TanhGELU", {});
        }
        projection(ours + ".inner_proj", theirs + "_up", dim_, ffn_dim_);
        if (!is_gated_) layer(ours + ".inner_activation", "ReLU", {});
        projection(ours + ".output_proj", theirs + "_down", ffn_dim_, dim_);
        layer(ours + ".output_proj", "Linear", {}, {{"large_inputs", true}});
    }

    void norm(const std::string& ours, const std::string& theirs, double scale) {
        rename(theirs, ours);
        layer(ours, "RMSNorm", {{"normalized_shape", dim_}, {"eps", eps_}, {"scale", scale}});
    }

    void projection(const std::string& ours, const std::string& theirs, int64_t from, int64_t to) {
        rename(theirs, ours);
        linear(ours, from, to, false);
    }

    int64_t vocabulary_size_, dim_, ffn_dim_, num_heads_, head_dim_, num_buckets_;
    double eps_;
    bool is_gated_;
};

void read_vocabulary(ModelFile& file, const std::vector<std::string_view>& tokens) {
    set_pieces(file, tokens);
    file.vocabulary.scores = file.blobs["tokenizer.ggml.scores"];
    file.vocabulary.unigram = {
        file.blobs["tokenizer.ggml.precompiled_charsmap"],
        file.metadata.get_or("tokenizer.ggml.add_space_prefix", false),
        file.metadata.get_or("tokenizer.ggml.remove_extra_whitespaces", false)};
    const auto start = required_key<int64_t>(file, "t5.decoder_start_token_id");
    if (uint64_t(start) >= tokens.size()) damaged("targets start with ", start);
    if (file.metadata.find("unity.protocol.role")) {
        file.metadata.set("unity.protocol.target", std::to_string(start));
    }
}

}  // namespace

void interpret_t5_gguf(ModelFile& file) {
    const auto& tokens = read_tokens(file, "t5");
    read_vocabulary(file, tokens);
    // The first T5 has this tensor, but never reads it.
    file.tensors.erase("dec.blk.0.cross_attn_rel_b.weight");
    // The constructor declares all the layers.
    T5Declaration(file, tokens.size());
}

}  // namespace unity
