#include "tasks/speak/speaker.h"

#include "tasks/speak/languages.h"
#include "tasks/speak/settings.h"
#include "tasks/speak/unit_model.h"
#include "tasks/speak/vocoder.h"

namespace unity {
namespace {

class UnitSpeaker : public Speaker {
  public:
    UnitSpeaker(const Engine& engine, const unity_options& options, const Language* language);

    void speak(const TokenDecoder& decoder, const Encoded& source, const Tokens& text,
               size_t translation, Speech& speech) const override;

  private:
    Encoded encode(const TokenDecoder& decoder, const Encoded& source, Tokens text) const;
    Units to_units(const Tokens& tokens) const;

    Executor& executor_;
    const unity_options& options_;
    const Language& language_;
    Vocoder vocoder_;
    Voice voice_;
    std::unique_ptr<UnitModel> unit_model_;
    const Stack* encoder_ = nullptr;
    Settings settings_;
};

UnitSpeaker::UnitSpeaker(const Engine& engine, const unity_options& options,
                         const Language* language)
    : executor_(engine.executor),
      options_(options),
      language_(checked_spoken(engine, language)),
      vocoder_(engine.model),
      voice_(vocoder_.voice(language_.code, options.speaker)),
      unit_model_(UnitModel::open(engine, options, language_.code)),
      settings_(engine.model.file(), "t2u_model") {
    // Some models have no encoder, but one that --layers left out must not be skipped.
    if (settings_.flag("has_encoder")) {
        encoder_ = &engine.model.needed<Stack>("t2u_model.encoder", "speak");
    }
}

Encoded UnitSpeaker::encode(const TokenDecoder& decoder, const Encoded& source, Tokens text) const {
    if (!settings_.flag("reads_eos")) text.pop_back();
    const std::unique_ptr<Ops> ops = executor_.begin();
    const Seqs memory = source.input(ops->graph);
    const Seqs embedded = decoder.frontend.forward(*ops, {ops->graph.indices(text), {}});
    const Seqs hidden = decoder.stack.forward(*ops, embedded, &memory);
    if (!encoder_) return {*ops, hidden};
    if (encoder_->input_dim != hidden.dim() || encoder_->memory() != Layer::Memory::none) {
        bad_file("the file's text-to-unit model does not fit its text decoder");
    }
    return {*ops, encoder_->forward(*ops, hidden)};
}

// Returns the vocoder's unit for each token. Meta's code and transformers both give the vocoder the
// EOS as the unit that has PAD's number. They fail on any other symbol that is no unit, whereas
// this leaves it out.
Units UnitSpeaker::to_units(const Tokens& tokens) const {
    const int32_t eos = settings_.integer("eos_idx"), pad = settings_.integer("pad_idx");
    const int32_t offset = settings_.integer("unit_offset");
    Units units;
    for (const int32_t token : tokens) {
        const int32_t unit = token == eos || token == pad ? pad : token - offset;
        if (unit >= 0 && unit < vocoder_.num_units()) units.push_back(unit);
    }
    return units;
}

void UnitSpeaker::speak(const TokenDecoder& decoder, const Encoded& source, const Tokens& text,
                        size_t translation, Speech& speech) const {
    const auto [tokens, is_cut] = unit_model_->run(executor_, encode(decoder, source, text), text);
    const Units units = to_units(tokens);
    speech.units.insert(speech.units.end(), units.begin(), units.end());
    speech.is_cut |= is_cut;
    speech.num_dropped += tokens.size() - units.size();
    vocoder_.vocode(executor_, units, voice_, [&](const std::vector<float>& samples) {
        if (!options_.on_audio) {
            speech.samples.insert(speech.samples.end(), samples.begin(), samples.end());
        } else if (!options_.on_audio(options_.user, translation, samples.data(), samples.size())) {
            throw Error(UNITY_CANCELLED, "the audio's writer failed");
        }
    });
}

}  // namespace

std::unique_ptr<Speaker> make_speaker(const Engine& engine, const unity_options& options,
                                      const Language* language) {
    return std::make_unique<UnitSpeaker>(engine, options, language);
}

}  // namespace unity
