#include "file/declaration.h"
#include "file/whisper.h"

namespace unity {
namespace {

// Each function takes our name for a layer and then OpenAI's.
class WhisperDeclaration : Declaration {
  public:
    WhisperDeclaration(const WhisperConfig& config, ModelFile& file)
        : Declaration(file), c_(config), dim_(config.encoder.dim) {}

    void declare() {
        check_depth(c_.encoder.depth);
        check_depth(c_.decoder.depth);
        hparams({{"vocab_size", c_.vocab_size},
                 {"num_mel_bins", c_.num_mel_bins},
                 {"d_model", dim_},
                 {"max_source_positions", c_.encoder.max_positions},
                 {"encoder_layers", c_.encoder.depth},
                 {"encoder_attention_heads", c_.encoder.num_heads},
                 {"encoder_ffn_dim", 4 * dim_},
                 {"max_target_positions", c_.decoder.max_positions},
                 {"decoder_layers", c_.decoder.depth},
                 {"decoder_attention_heads", c_.decoder.num_heads},
                 {"decoder_ffn_dim", 4 * dim_},
                 {"activation_function", std::string("gelu")},
                 {"scale_embedding", false}});
        speech_frontend("speech_encoder_frontend", "encoder");
        stack("speech_encoder", "encoder", c_.encoder);
        frontend("text_decoder_frontend", c_.vocab_size, dim_);
        positions("text_decoder_frontend", "decoder", c_.decoder);
        stack("text_decoder", "decoder", c_.decoder);
        projection("final_proj", "decoder.token_embedding", dim_, c_.vocab_size, false);
        tie("text_decoder_frontend.embed", "final_proj");
    }

  private:
    void speech_frontend(const std::string& ours, const std::string& theirs) {
        layer(ours, "LogMelFrontend", {{"num_mel_bins", c_.num_mel_bins}, {"model_dim", dim_}});
        convolution(ours + ".conv1", theirs + ".conv1", c_.num_mel_bins, 1);
        layer(ours + ".activation", "GELU", {});
        convolution(ours + ".conv2", theirs + ".conv2", dim_, 2);
        positions(ours, theirs, c_.encoder);
    }

    void convolution(const std::string& ours, const std::string& theirs, int64_t input_dim,
                     int64_t stride) {
        rename(theirs, ours);
        layer(ours, "Conv1d",
              {{"in_channels", input_dim},
               {"out_channels", dim_},
               {"kernel_size", int64_t{3}},
               {"stride", stride},
               {"padding", int64_t{1}},
               {"dilation", int64_t{1}},
               {"groups", int64_t{1}}},
              {{"bias", true}});
    }

    void positions(const std::string& ours, const std::string& theirs,
                   const WhisperConfig::Stack& sizes) {
        rename_tensor(theirs + ".positional_embedding", ours + ".pos_encoder.weight");
        layer(ours + ".pos_encoder", "LearnedPositionEncoder",
              {{"encoding_dim", dim_}, {"max_seq_len", sizes.max_positions}});
    }

    void stack(const std::string& ours, const std::string& theirs,
               const WhisperConfig::Stack& sizes) {
        const bool is_decoder = theirs == "decoder";
        const std::string kind =
            is_decoder ? "StandardTransformerDecoder" : "StandardTransformerEncoder";
        const Entries pre_norm = {{"model_dim", dim_}, {"norm_order", int64_t{1}}};
        layer(ours, kind, pre_norm);
        for (int64_t i = 0; i < sizes.depth; ++i) {
            const std::string own = concat(ours, ".layers.", i);
            const std::string block = concat(theirs, ".blocks.", i);
            layer(own, kind + "Layer", pre_norm);
            attention(own + ".self_attn", block + ".attn", sizes.num_heads, is_decoder);
            if (is_decoder) {
                attention(own + ".encoder_decoder_attn", block + ".cross_attn", sizes.num_heads,
                          false);
            }
            feed_forward(own + ".ffn", block + ".mlp");
        }
        norm(ours + ".layer_norm", theirs + (is_decoder ? ".ln" : ".ln_post"));
    }

    void attention(const std::string& ours, const std::string& theirs, int64_t num_heads,
                   bool is_causal) {
        norm(ours + "_layer_norm", theirs + "_ln");
        layer(ours, "MultiheadAttention", {{"model_dim", dim_}, {"num_heads", num_heads}},
              {{"causal", is_causal}, {"long_memory", !is_causal}});
        projection(ours + ".q_proj", theirs + ".query", dim_, dim_, true);
        projection(ours + ".k_proj", theirs + ".key", dim_, dim_, false);
        projection(ours + ".v_proj", theirs + ".value", dim_, dim_, true);
        projection(ours + ".output_proj", theirs + ".out", dim_, dim_, true);
    }

    void feed_forward(const std::string& ours, const std::string& theirs) {
        norm(ours + "_layer_norm", theirs + "_ln");
        layer(ours, "StandardFeedForwardNetwork", {{"model_dim", dim_}});
        projection(ours + ".inner_proj", theirs + ".0", dim_, 4 * dim_, true);
        layer(ours + ".inner_activation", "GELU", {});
        projection(ours + ".output_proj", theirs + ".2", 4 * dim_, dim_, true);
    }

    void norm(const std::string& ours, const std::string& theirs) {
        rename(theirs, ours);
        layer(ours, "LayerNorm", {{"normalized_shape", dim_}, {"eps", 1e-5}});
    }

    void projection(const std::string& ours, const std::string& theirs, int64_t from, int64_t to,
                    bool has_bias) {
        rename(theirs, ours);
        linear(ours, from, to, has_bias);
    }

    const WhisperConfig& c_;
    const int64_t dim_;
};

}  // namespace

void declare_whisper(const WhisperConfig& config, ModelFile& file) {
    WhisperDeclaration(config, file).declare();
    file.metadata.set("general.architecture", std::string("whisper"));
}

}  // namespace unity
