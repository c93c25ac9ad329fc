#include "model/network.h"

#include <map>
#include <set>

#include "file/checksums.h"
#include "layers/alibi_attention.h"
#include "layers/attention.h"
#include "layers/basic.h"
#include "layers/conformer.h"
#include "layers/convolution.h"
#include "layers/embedding.h"
#include "layers/hifi_gan.h"
#include "layers/log_mel_frontend.h"
#include "layers/relative_positions.h"
#include "layers/speech_encoder.h"
#include "layers/speech_frontend.h"
#include "layers/transformer.h"
#include "layers/units.h"

namespace unity {
namespace {

constexpr size_t max_layers = 1 << 16;

template <class T>
std::unique_ptr<Layer> make(const Scope& scope) {
    return std::make_unique<T>(scope);
}

template <Function function>
std::unique_ptr<Layer> make_activation(const Scope& scope) {
    return std::make_unique<Activation>(scope, function);
}

struct Kind {
    std::unique_ptr<Layer> (*make)(const Scope&);
    bool runs_alone = true;
};

const std::map<std::string, Kind> kinds = {
    {"AlibiAttention", {make<AlibiAttention>}},
    {"BatchNorm1d", {make<BatchNorm>}},
    {"ConformerBlock", {make<ConformerBlock>}},
    {"ConformerConvolution", {make<ConformerConvolution>}},
    {"Conv1d", {make<Conv1d>}},
    {"ConvTranspose1d", {make<ConvTranspose1d>}},
    {"DilatedConv1d", {make<DilatedConv1d>}},
    {"Embedding", {make<Embedding>}},
    {"FeedForwardTransformer", {make<Stack>}},
    {"FeedForwardTransformerLayer", {make<FeedForwardTransformerLayer>}},
    {"GELU", {make_activation<Function::gelu>}},
    {"GatedFeedForwardNetwork", {make<GatedFeedForward>}},
    {"HifiGan", {make<HifiGan>}},
    {"HifiGanResidualBlock", {make<HifiGanResidualBlock>}},
    {"LayerNorm", {make<LayerNorm>}},
    {"LearnedPositionEncoder", {make<PositionEncoder>}},
    {"Linear", {make<Linear>}},
    {"LogMelFrontend", {make<LogMelFrontend>}},
    {"MultiheadAttention", {make<MultiheadAttention>}},
    {"NARDecoderFrontend", {make<NarFrontend>}},
    {"RMSNorm", {make<RmsNorm>}},
    {"ReLU", {make_activation<Function::relu>}},
    {"RelativeKeyEmbedding", {make<RelativeKeyEmbedding>, false}},
    {"RelativePositionBias", {make<RelativePositionBias>, false}},
    {"RelativePositionSDPA", {make<TransformerXlPositions>, false}},
    {"RelativePositionalEncoding", {make<RelativePositionalEncoding>}},
    {"ShawRelativePositionSDPA", {make<ShawPositions>, false}},
    {"SiLU", {make_activation<Function::silu>}},
    {"SinusoidalPositionEncoder", {make<PositionEncoder>}},
    {"SpeechEncoder", {make<SpeechEncoder>}},
    {"StandardFeedForwardNetwork", {make<FeedForward>}},
    {"StandardTransformerDecoder", {make<Stack>}},
    {"StandardTransformerDecoderLayer", {make<TransformerLayer>}},
    {"StandardTransformerEncoder", {make<Stack>}},
    {"StandardTransformerEncoderLayer", {make<TransformerLayer>}},
    {"TanhGELU", {make_activation<Function::tanh_gelu>}},
    {"TransformerEmbeddingFrontend", {make<EmbeddingFrontend>}},
    {"UnitYTransformerAdaptorLayer", {make<AdaptorLayer>}},
    {"VariancePredictor", {make<VariancePredictor>}},
    {"Wav2Vec2FbankFeatureExtractor", {make<FrameStacker>}},
    {"Wav2Vec2Frontend", {make<SpeechFrontend>}},
};

}  // namespace

Network::Network(const FileOrigin& origin, const std::vector<Device>& candidates,
                 const Share& share)
    : file_(origin), weights_(file_) {
    uint64_t total_bytes = 0;
    for (const Part& part : file_.parts) total_bytes += part.file.size();
    check_addressable(total_bytes);
    check_and_fingerprint(file_, share);
    for (const auto& [key, value] : file_.layer_options.entries()) {
        const std::string name = parent_of(key);
        if (key == join(name, "carried")) weights_.ignore_all_under(name);
        if (key == join(name, "kind") && !is_carried(name)) build(name);
    }
    weights_.check();
    device_ = first_with_room(candidates, weights_.size_bytes());
    weights_.place_on(device_);

    // These layers have neither weights nor config of their own, so no file names them.
    const Scope root(*this, "");
    if (const auto* frontend = find<SpeechFrontend>("speech_encoder_frontend")) {
        add("fbank", "WaveformToFbank",
            std::make_unique<WaveformToFbank>(root, frontend->input_dim));
    }
    if (const auto* frontend = find<LogMelFrontend>("speech_encoder_frontend")) {
        add("fbank", "WaveformToLogMel", std::make_unique<WaveformToLogMel>(root, *frontend));
    }
    if (find<Stack>("text_decoder")) {
        add("causal_mask", "CausalAttentionMask", std::make_unique<CausalMask>(root));
    }
}

bool Network::is_carried(std::string name) const {
    for (; !name.empty(); name = parent_of(name)) {
        if (file_.layer_options.find(join(name, "carried"))) return true;
    }
    return false;
}

const Layer& Network::build(const std::string& name) {
    if (const auto* built = find<Layer>(name)) return *built;
    if (layers_.size() >= max_layers) bad_file("the file has over ", max_layers, " layers");
    const auto* kind_name = file_.layer_options.get<std::string>(join(name, "kind"));
    if (!kind_name) bad_file("the layer ", name, " is missing from the config");
    const auto kind = kinds.find(*kind_name);
    if (kind == kinds.end()) {
        bad_file(name, " is a ", *kind_name, ", which this release cannot run; upgrade unity-ggml");
    }
    add(name, kind->second.runs_alone ? *kind_name : "", kind->second.make(Scope(*this, name)));
    return *layers_.at(name);
}

void Network::add(const std::string& name, const std::string& kind, std::unique_ptr<Layer> layer) {
    if (layers_.emplace(name, std::move(layer)).second && !kind.empty()) {
        entries_.push_back({name, kind});
    }
}

const Layer& Network::layer(const std::string& name) const {
    if (const auto* found = find<Layer>(name)) return *found;
    if (is_carried(name)) {
        bad_input(name, " is only carried in this file; repack it with `unity-ggml convert`");
    }
    // The nearest level that has layers says most about what went wrong.
    for (std::string level = name;; level = parent_of(level)) {
        const std::string prefix = join(level, "");
        std::set<std::string> inner;
        for (const Entry& entry : entries_) {
            if (entry.name.compare(0, prefix.size(), prefix) != 0) continue;
            inner.insert(entry.name.substr(prefix.size(),
                                           entry.name.find('.', prefix.size()) - prefix.size()));
        }
        if (inner.empty() && !level.empty()) continue;
        std::string listed;
        for (const std::string& each : inner) listed += (listed.empty() ? "" : ", ") + each;
        bad_input("the file has no layer '", name, "' that can be run; ",
                  level.empty() ? "it" : level, " has: ", listed.empty() ? "none" : listed);
    }
}

}  // namespace unity
