// Speech to text: cuts a recording into clips, and translates or transcribes each.
#include <algorithm>
#include <cmath>

#include "base/unicode.h"
#include "layers/speech_encoder.h"
#include "tasks/translate/translator.h"
#include "text/sentences.h"

namespace unity {
namespace {

constexpr int64_t max_raw_samples = 120 * Filterbank::sample_rate;
// A pause this long may be inside a sentence, or between two.
constexpr double doubtful_pause_seconds = 0.6;
// Wording alone does not make a translation this much shorter than those of its parts.
constexpr double max_share_if_lost = 2.0 / 3;
constexpr double max_share_if_doubtful = 0.75;
constexpr double score_slack = 0.01;

// What the model made of one clip.
struct Heard {
    const Hypothesis& best() const { return outputs[0].hypothesis; }

    double start_seconds, seconds;
    Encoded encoded;
    std::vector<float> language_log_probs;
    std::vector<Output> outputs;
    int64_t num_tokens = 0;  // Those of the best output that follow its prefix.
};

class SpeechTranslator {
  public:
    SpeechTranslator(const Engine& engine, const unity_options& options, OnSegment on_segment = {})
        : languages_(engine.lexicon.languages.all()),
          executor_(engine.executor),
          options_(options),
          on_segment_(std::move(on_segment)),
          frontend_(
              engine.model.needed<SpeechFrontend>("speech_encoder_frontend", "translate speech")),
          encoder_(engine.model.needed<SpeechEncoder>("speech_encoder", "translate speech")),
          filterbank_(engine.model.needed<WaveformToFbank>("fbank", "translate speech").filterbank),
          search_(engine, options),
          source_(options.src_lang ? &engine.lexicon.languages.resolve(options.src_lang) : nullptr),
          target_(options.tgt_lang ? &engine.lexicon.languages.resolve(options.tgt_lang) : source_),
          language_seconds_(languages_.size()) {
        if (options.speak) speaker_ = make_speaker(engine, options, target_);
        if (speaker_) translation_.speech.emplace();
        if (!engine.lexicon.can_choose_language())
            bad_file("the file's vocabulary has no languages");
        check_recording_options(engine.model, options);
        search_.check_room();
    }

    Direction direction() const { return {source_, target_, {}}; }

    void add(const Clip& clip) {
        Heard whole = hear(clip, translation_.segments.empty());
        std::vector<Heard> parts = hear_apart(clip, whole);
        if (parts.empty()) parts.push_back(std::move(whole));
        for (Heard& part : parts) keep(std::move(part));
    }

    Translation finish() {
        auto& scores = translation_.language_scores;
        for (size_t i = 0; total_seconds_ > 0 && i < languages_.size(); ++i) {
            scores.push_back(
                {languages_[i].code, static_cast<float>(language_seconds_[i] / total_seconds_)});
        }
        translation_.set_languages(source_, target_);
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
    Heard hear(const Clip& clip, bool is_first) {
        const std::unique_ptr<Ops> ops = executor_.begin();
        const Seqs x =
            frontend_.forward(*ops, filterbank_, clip.samples.data(), clip.samples.size());
        Encoded encoded(*ops, encoder_.forward(*ops, x));
        const int32_t language = target_ ? target_->token : Prompt::best_choice;
        Prompt prompt = search_.prompt(&language, is_first, encoded);
        prompt.source_length = Filterbank::count_frames(clip.samples.size());
        for (const Language& each : languages_) prompt.choices.push_back(each.token);
        SearchResult result = search_.run(encoded, prompt);
        Heard heard{seconds_of(clip.start_sample), seconds_of(clip.samples.size()),
                    std::move(encoded), result.choice_log_probs,
                    search_.outputs(std::move(result))};
        heard.num_tokens = heard.best().tokens.size() - prompt.prefix.size();
        return heard;
    }

    // Returns the clip's parts between shorter pauses, if `whole` has left some of them out.
    std::vector<Heard> hear_apart(const Clip& clip, const Heard& whole) {
        if (options_.raw || !options_.min_pause || whole.best().stop_reason != UNITY_STOP_EOS) {
            return {};
        }
        const std::vector<Clip> clips = split_at_pauses(clip, doubtful_pause_seconds);
        const size_t num_sentences =
            split_sentences(to_code_points(whole.outputs[0].text), "").size();
        if (clips.size() <= std::max<size_t>(1, num_sentences)) return {};

        std::vector<Heard> parts;
        double num_tokens = 0, mean_score = 0;
        for (const Clip& each : clips) {
            parts.push_back(hear(each, translation_.segments.empty() && parts.empty()));
            num_tokens += parts.back().num_tokens - 1;  // Without its EOS.
            mean_score += parts.back().best().score / clips.size();
        }
        if (num_tokens <= 0) return {};
        const double share = (whole.num_tokens - 1) / num_tokens;
        // A model also invents text for a noise or half a sentence, but is less sure of that.
        const bool is_sure = mean_score >= whole.best().score - score_slack;
        if (share <= max_share_if_lost && is_sure) return parts;
        if (share <= max_share_if_doubtful) {
            translation_.warnings.push_back(
                concat("a sentence may be missing after second ", std::lround(whole.start_seconds),
                       "; a min_pause of ", doubtful_pause_seconds, " splits the speech there"));
        }
        return {};
    }

    void keep(Heard heard) {
        const std::vector<float>& log_probs = heard.language_log_probs;
        const double start = heard.start_seconds, seconds = heard.seconds;
        for (size_t i = 0; i < log_probs.size(); ++i)
            language_seconds_[i] += seconds * std::exp(log_probs[i]);
        total_seconds_ += seconds;
        const size_t likeliest =
            std::max_element(log_probs.begin(), log_probs.end()) - log_probs.begin();
        const std::string& code = (target_ ? *target_ : languages_[likeliest]).code;
        translation_.segments.push_back({"", start, start + seconds, code, std::move(heard.outputs),
                                         uses_spaces(code) ? " " : ""});
        on_segment_(translation_.segments.back());
        const Output& best = translation_.segments.back().outputs[0];
        if (best.text.empty()) ++num_empty_;
        if (speaker_ && !best.text.empty()) {
            speaker_->speak(search_.decoder(), heard.encoded, best.hypothesis.tokens, 0,
                            *translation_.speech);
        }
    }

    const std::vector<Language>& languages_;
    Executor& executor_;
    const unity_options& options_;
    OnSegment on_segment_;
    const SpeechFrontend& frontend_;
    const SpeechEncoder& encoder_;
    const Filterbank& filterbank_;
    TextSearch search_;
    const Language* source_;
    const Language* target_;
    std::unique_ptr<Speaker> speaker_;
    std::vector<double> language_seconds_;  // Each clip's length times the language's probability.
    double total_seconds_ = 0;
    size_t num_empty_ = 0;
    Translation translation_;
};

}  // namespace

void check_recording_options(const Network& model, const unity_options& options) {
    check_range("max_segment_seconds", options.max_segment_seconds, 1.f, 60.f);
    check_range("min_pause", options.min_pause, 0.f, 60.f);
    if (options.glossary) {
        bad_input("a glossary finds its terms in text",
                  hears_windows(model) ? "; for a recording, name them in the prompt"
                                       : ", and cannot be used with a recording");
    }
    if (options.on_text)
        bad_input("on_text is for text, not for recordings, which have on_segment");
    if (options.tgt_langs) bad_input("a recording takes one target language at a time");
}

SampleReader unless_cancelled(const SampleReader& read, Executor& executor) {
    return [&read, &executor](float* samples, size_t capacity) {
        executor.check_cancelled();
        return read(samples, capacity);
    };
}

Direction speech_direction(const Engine& engine, const unity_options& options) {
    return SpeechTranslator(engine, options).direction();
}

Translation translate_speech(const Engine& engine, const SampleReader& read,
                             const unity_options& options, const OnSegment& on_segment) {
    SpeechTranslator translator(engine, options, on_segment);
    if (options.raw) {
        translator.add(read_whole(read, max_raw_samples));
    } else {
        Segmenter segmenter(unless_cancelled(read, engine.executor), options.max_segment_seconds,
                            options.min_pause);
        while (const std::optional<Clip> clip = segmenter.next()) translator.add(*clip);
    }
    return translator.finish();
}

}  // namespace unity
