#include <cmath>
#include <numeric>

#include "api/options.h"
#include "api/result.h"
#include "tasks/corpus/embed.h"
#include "tasks/corpus/score.h"

using namespace unity;

namespace {

unity_pair_score score_view(const PairScore& score) {
    const size_t size = score.tokens.size();
    const double sum =
        size ? std::accumulate(score.step_scores.begin(), score.step_scores.end(), 0.0) : NAN;
    return {sum,  sum / size,         score.tokens.data(), score.step_scores.data(),
            size, score.is_truncated, score.has_unknown};
}

unity_embedding embedding_view(const Embedded& embedded) {
    const int64_t num_rows = embedded.dim ? embedded.values.size() / embedded.dim : 0;
    return {embedded.values.data(), num_rows, embedded.dim, embedded.is_truncated,
            embedded.has_unknown};
}

}  // namespace

unity_status unity_score(unity_context* context, const char* const* sources,
                         const char* const* targets, size_t num_pairs, const unity_options* options,
                         unity_result** result) {
    return with_result(context, result, [&](unity_result& made, const LoadedModel& loaded) {
        const Engine engine{loaded.model, loaded.lexicon_to("score translations"),
                            *context->executor};
        const auto lefts = views_of(sources, num_pairs, "sources");
        const auto rights = views_of(targets, num_pairs, "targets");
        Failures failures(lefts, rights);
        made.add_all(score_pairs(engine, lefts, rights, completed(options, &loaded), failures),
                     score_view, failures);
    });
}

unity_status unity_embedding_size(const unity_model* model, int32_t task,
                                  const unity_embed_options* given, int64_t* dim) {
    return guarded([&] {
        check_range<int32_t>("task", task, UNITY_TASK_TEXT, UNITY_TASK_SPEECH);
        const LoadedModel& loaded = *required(model, "model")->loaded;
        const unity_embed_options options = completed(given, &loaded);
        *required(dim, "dim") =
            task == UNITY_TASK_TEXT
                ? text_embedding_size(loaded.model, loaded.lexicon_to("embed text"), options)
                : speech_embedding_size(loaded.model, options);
    });
}

unity_status unity_embed_text(unity_context* context, const char* const* texts, size_t num_texts,
                              const unity_embed_options* options, unity_result** result) {
    return with_result(context, result, [&](unity_result& made, const LoadedModel& loaded) {
        const auto views = views_of(texts, num_texts, "texts");
        Failures failures(views);
        const Engine engine{loaded.model, loaded.lexicon_to("embed text"), *context->executor};
        made.add_all(embed_texts(engine, views, completed(options, &loaded), failures),
                     embedding_view, failures);
    });
}

unity_status unity_embed_audio(unity_context* context, const float* samples, size_t num_samples,
                               const unity_embed_options* options, unity_result** result) {
    return with_result(context, result, [&](unity_result& made, const LoadedModel& loaded) {
        if (num_samples) required(samples, "samples");
        made.add(embedding_view(made.keep(embed_audio(loaded.model, *context->executor, samples,
                                                      num_samples, completed(options, &loaded)))));
    });
}
