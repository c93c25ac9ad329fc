#include "tasks/decoder_scorer.h"

#include <utility>

namespace unity {

Encoded::Encoded(Ops& ops, const Seqs& output)
    : dim(output.dim()), time(output.lens.empty() ? output.time() : output.lens[0]) {
    const float* computed = values_of(ops.compute(output.values));
    values.assign(computed, computed + dim * time);
}

Seqs Encoded::input(Graph& graph) const {
    return {graph.input(GGML_TYPE_F32, values.data(), dim, time), {}};
}

Encoded Encoded::part(int64_t first, int64_t count) const {
    Encoded result;
    result.dim = dim;
    result.time = count;
    result.values.assign(values.begin() + first * dim, values.begin() + (first + count) * dim);
    return result;
}

bool TokenDecoder::fits(int64_t vocabulary_size) const {
    return frontend.embed.num_embeddings == vocabulary_size &&
           final_proj.output_dim == vocabulary_size && frontend.output_dim == stack.input_dim &&
           final_proj.input_dim == stack.input_dim;
}

std::shared_ptr<SourceMemory> DecoderScorer::add(const Encoded& source) {
    if (source.dim != decoder_.stack.input_dim) {
        bad_file("the file's encoder and decoder differ in width");
    }
    added_.dim = source.dim;
    added_.time += source.time;
    added_.values.insert(added_.values.end(), source.values.begin(), source.values.end());
    const auto memory = state_.add_source(source.time, source.time);
    state_.add_sequence(memory);
    return memory;
}

std::vector<Scores> DecoderScorer::step(const std::vector<Query>& queries) {
    const int64_t batch = queries.size();
    std::vector<int32_t> parents, tokens;
    for (const Query& query : queries) {
        parents.push_back(query.parent);
        tokens.push_back(query.token);
    }
    const std::unique_ptr<Ops> ops = executor_.begin(&state_);
    Graph& graph = ops->graph;
    Seqs memory;
    if (added_.time) memory = std::exchange(added_, {}).input(graph);
    for (const MultiheadAttention* layer : watched_) ops->watched_queries[layer] = nullptr;
    state_.reorder(parents);
    const Seqs ids{graph.input(GGML_TYPE_I32, tokens.data(), 1, 1, batch), {}};
    const Seqs hidden = decoder_.stack.forward(*ops, decoder_.frontend.forward(*ops, ids), &memory);
    const Linear& output = decoder_.final_proj;
    std::vector<Scores> scores =
        ops->best_tokens(*output.weight, output.bias, hidden.values, queries, exact_);
    state_.advance(batch, 1);
    if (!watched_.empty()) extend_trails(*ops, parents, scores);
    return scores;
}

void DecoderScorer::extend_trails(const Ops& ops, const std::vector<int32_t>& parents,
                                  std::vector<Scores>& scores) {
    const std::vector<std::shared_ptr<const Trail>> earlier = std::exchange(trails_, {});
    for (size_t i = 0; i < parents.size(); ++i) {
        Trail trail{size_t(parents[i]) < earlier.size() ? earlier[parents[i]] : nullptr, {}};
        for (const MultiheadAttention* layer : watched_) {
            const float* own = values_of(ops.watched_queries.at(layer)) + i * layer->inner_dim();
            trail.values.insert(trail.values.end(), own, own + layer->inner_dim());
        }
        scores[i].trail = trails_.emplace_back(std::make_shared<const Trail>(std::move(trail)));
    }
}

}  // namespace unity
