#include <numeric>

#include "api/handles.h"
#include "tasks/corpus/embed.h"
#include "tasks/corpus/score.h"

using namespace unity;

namespace {

// Results, and the C structures that point into them.
template <class Result, class View>
struct Viewed {
    std::vector<Result> results;
    std::vector<View> views;
};

unity_pair_score view_of(const PairScore& score) {
    const double sum = std::accumulate(score.step_scores.begin(), score.step_scores.end(), 0.0);
    const size_t size = score.tokens.size();
    return {sum,  sum / size,         score.tokens.data(), score.step_scores.data(),
            size, score.is_truncated, score.has_unknown};
}

unity_embedding view_of(const Embedded& embedded) {
    const int64_t num_rows = embedded.values.size() / embedded.dim;
    return {embedded.values.data(), num_rows, embedded.dim, embedded.is_truncated,
            embedded.has_unknown};
}

// Gives the results to the context, and returns their views.
template <class Result>
auto keep(unity_context& context, std::vector<Result> results) {
    const auto kept = std::make_shared<Viewed<Result, decltype(view_of(results[0]))>>();
    kept->results = std::move(results);
    for (const Result& result : kept->results) kept->views.push_back(view_of(result));
    context.corpus_results = kept;
    return kept->views.data();
}

}  // namespace

unity_status unity_score(unity_context* context, const char* const* sources,
                         const char* const* targets, size_t num_pairs, const unity_options* options,
                         const unity_pair_score** scores) {
    return guarded([&] {
        *required(scores, "scores") = nullptr;
        const auto claimed = claim(context, "context");
        const LoadedModel& loaded = *context->loaded;
        // Before the lexicon, whose message would be about a vocabulary.
        loaded.model.needed<Stack>("text_encoder", "score translations");
        std::vector<TextPair> pairs;
        for (size_t i = 0; i < num_pairs; ++i) {
            pairs.push_back({required(required(sources, "sources")[i], "sources[i]"),
                             required(required(targets, "targets")[i], "targets[i]")});
        }
        *scores = keep(*context, score_pairs(loaded.model, loaded.lexicon(), *context->executor,
                                             pairs, or_default(options, *context)));
    });
}

unity_embed_options unity_default_embed_options(void) {
    unity_embed_options options{};
    options.layer = -1;
    options.pooling = UNITY_POOL_MEAN;
    return options;
}

unity_status unity_embed_text(unity_context* context, const char* const* texts, size_t num_texts,
                              const unity_embed_options* options,
                              const unity_embedding** embeddings) {
    return guarded([&] {
        *required(embeddings, "embeddings") = nullptr;
        const auto claimed = claim(context, "context");
        const LoadedModel& loaded = *context->loaded;
        // Before the lexicon, whose message would be about a vocabulary.
        loaded.model.needed<Stack>("text_encoder", "embed text");
        *embeddings =
            keep(*context, embed_texts(loaded.model, loaded.lexicon(), *context->executor,
                                       views_of(texts, num_texts),
                                       options ? *options : unity_default_embed_options()));
    });
}

unity_status unity_embed_audio(unity_context* context, const float* samples, size_t num_samples,
                               const unity_embed_options* options,
                               const unity_embedding** embedding) {
    return guarded([&] {
        *required(embedding, "embedding") = nullptr;
        const auto claimed = claim(context, "context");
        if (num_samples) required(samples, "samples");
        std::vector<Embedded> results;
        results.push_back(embed_audio(context->loaded->model, *context->executor, samples,
                                      num_samples,
                                      options ? *options : unity_default_embed_options()));
        *embedding = keep(*context, std::move(results));
    });
}
