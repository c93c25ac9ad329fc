// Speech to text: cuts a recording into clips, and translates or transcribes each.
#include <algorithm>
#include <cmath>

#include "layers/speech_encoder.h"
#include "tasks/translate/translator.h"

namespace unity {
namespace {

constexpr double sample_rate = Filterbank::sample_rate;
constexpr int max_raw_seconds = 120;

// Gives a segment to `on_segment`, as C structures that last for the call.
void announce(const Segment& segment, const unity_options& options) {
    std::vector<std::vector<unity_word>> words(segment.outputs.size());
    std::vector<unity_hypothesis> hypotheses;
    for (size_t i = 0; i < segment.outputs.size(); ++i) {
        const Output& output = segment.outputs[i];
        for (const Word& word : output.words) {
            words[i].push_back({word.text.c_str(), word.confidence});
        }
        const Hypothesis& found = output.hypothesis;
        hypotheses.push_back({output.text.c_str(), found.score, found.stop_reason,
                              found.tokens.data(), found.step_scores.data(), found.tokens.size(),
                              words[i].data(), words[i].size()});
    }
    const unity_segment view{segment.source.c_str(),   segment.start_seconds, segment.end_seconds,
                             segment.language.c_str(), hypotheses.data(),     hypotheses.size()};
    if (!options.on_segment(options.user, &view)) {
        throw Error(UNITY_CANCELLED, "on_segment gave up");
    }
}

class SpeechTranslator {
  public:
    SpeechTranslator(const Network& model, const Lexicon& lexicon, Executor& executor,
                     const unity_options& options)
        : languages_(lexicon.languages.all()),
          executor_(executor),
          options_(options),
          frontend_(model.needed<SpeechFrontend>("speech_encoder_frontend", "translate speech")),
          encoder_(model.needed<SpeechEncoder>("speech_encoder", "translate speech")),
          filterbank_(model.needed<WaveformToFbank>("fbank", "translate speech").filterbank),
          search_(model, lexicon, executor, options),
          source_(options.src_lang ? &lexicon.languages.resolve(options.src_lang) : nullptr),
          target_(options.tgt_lang ? &lexicon.languages.resolve(options.tgt_lang) : source_),
          speaker_(Speaker::open(model, lexicon, executor, options, target_)),
          language_seconds_(languages_.size()) {
        if (speaker_) translation_.speech.emplace();
        if (languages_.empty()) bad_file("the file's vocabulary has no languages");
    }

    void add(const Clip& clip) {
        std::vector<float> frames = filterbank_.log_mel(clip.samples.data(), clip.samples.size());
        const int64_t num_frames = frames.size() / frontend_.input_dim;
        if (num_frames < frontend_.feature_extractor.stride()) {
            bad_input("the audio is too short: it has ", clip.samples.size(), " samples");
        }
        filterbank_.standardize(frames);

        const std::unique_ptr<Ops> ops = executor_.begin();
        const Seqs x{
            ops->graph.input(GGML_TYPE_F32, frames.data(), frontend_.input_dim, num_frames), {}};
        const Encoded encoded(*ops, encoder_.forward(*ops, frontend_.forward(*ops, x)));
        const int32_t language = target_ ? target_->token : Prompt::best_choice;
        Prompt prompt = search_.prompt(&language, translation_.segments.empty(), encoded);
        prompt.source_length = num_frames;
        for (const Language& each : languages_) prompt.choices.push_back(each.token);
        SearchResult result = search_.run(encoded, prompt);

        const std::vector<float>& log_probs = result.choice_log_probs;
        const double start = clip.start_sample / sample_rate;
        const double seconds = clip.samples.size() / sample_rate;
        for (size_t i = 0; i < log_probs.size(); ++i)
            language_seconds_[i] += seconds * std::exp(log_probs[i]);
        total_seconds_ += seconds;
        const size_t likeliest =
            std::max_element(log_probs.begin(), log_probs.end()) - log_probs.begin();
        const std::string& code = (target_ ? *target_ : languages_[likeliest]).code;
        translation_.segments.push_back({"", start, start + seconds, code,
                                         search_.outputs(std::move(result)),
                                         uses_spaces(code) ? " " : ""});
        if (options_.on_segment) announce(translation_.segments.back(), options_);
        const Output& best = translation_.segments.back().outputs[0];
        if (best.text.empty()) ++num_empty_;
        if (speaker_ && !best.text.empty()) {
            speaker_->speak(search_.decoder(), encoded, best.hypothesis.tokens, 0,
                            *translation_.speech);
        }
    }

    Translation finish() {
        auto& scores = translation_.language_scores;
        for (size_t i = 0; total_seconds_ > 0 && i < languages_.size(); ++i) {
            scores.push_back(
                {languages_[i].code, static_cast<float>(language_seconds_[i] / total_seconds_)});
        }
        std::stable_sort(scores.begin(), scores.end(), [](const auto& a, const auto& b) {
            return a.probability > b.probability;
        });
        if (source_) {
            translation_.source_language = source_->code;
        } else if (!scores.empty()) {
            translation_.source_language = scores[0].language;
        }
        translation_.language = target_ ? target_->code : translation_.source_language;
        if (translation_.segments.empty()) translation_.warnings.push_back("no speech was found");
        if (num_empty_) {
            translation_.warnings.push_back(concat("the model wrote nothing for ", num_empty_,
                                                   " of ", translation_.segments.size(),
                                                   " segments"));
        }
        translation_.join_segments();
        return std::move(translation_);
    }

  private:
    const std::vector<Language>& languages_;
    Executor& executor_;
    const unity_options& options_;
    const SpeechFrontend& frontend_;
    const SpeechEncoder& encoder_;
    const Filterbank& filterbank_;
    TextSearch search_;
    const Language* source_;
    const Language* target_;
    std::unique_ptr<Speaker> speaker_;      // Or null.
    std::vector<double> language_seconds_;  // Each clip's length times the language's probability.
    double total_seconds_ = 0;
    size_t num_empty_ = 0;
    Translation translation_;
};

}  // namespace

Translation translate_speech(const Network& model, const Lexicon& lexicon, Executor& executor,
                             const SampleReader& read, const unity_options& options) {
    check_range("max_segment_seconds", options.max_segment_seconds, 1.f, 60.f);
    check_range("min_pause", options.min_pause, 0.f, 60.f);
    if (options.glossary && options.glossary[0]) {
        bad_input("a glossary finds its terms in text, and cannot be used with a recording");
    }
    SpeechTranslator translator(model, lexicon, executor, options);
    if (options.raw) {
        Clip whole{0, {}};
        if (fill(read, whole.samples, max_raw_seconds * sample_rate + 1)) {
            bad_input("raw mode does not split audio, and takes at most ", max_raw_seconds, " s");
        }
        translator.add(whole);
    } else {
        const auto read_unless_cancelled = [&](float* samples, size_t capacity) {
            executor.check_cancelled();  // Hours of silence would reach no graph.
            return read(samples, capacity);
        };
        Segmenter segmenter(read_unless_cancelled, options.max_segment_seconds, options.min_pause);
        while (const std::optional<Clip> clip = segmenter.next()) translator.add(*clip);
    }
    return translator.finish();
}

}  // namespace unity
