#include "translate/decoder_scorer.h"

namespace unity {

Encoded::Encoded(Graph& graph, const Seqs& output)
    : dim(output.dim()), time(output.time()), batch(output.batch()), lens(output.lens) {
    const ggml_tensor* computed = graph.compute(output.values);
    values.resize(ggml_nelements(computed));
    ggml_backend_tensor_get(computed, values.data(), 0, ggml_nbytes(computed));
}

std::vector<Scores> DecoderScorer::step(const std::vector<Query>& queries) {
    const int64_t batch = queries.size();
    std::vector<int32_t> parents, tokens;
    for (const Query& query : queries) {
        parents.push_back(query.parent);
        tokens.push_back(query.token);
    }
    Graph graph(executor_, &state_);
    Seqs memory{nullptr, source_.lens};
    if (state_.num_steps() == 0) {
        memory.values =
            graph.input(GGML_TYPE_F32, source_.values.data(), source_.dim, source_.time, batch);
    } else {
        state_.reorder(parents);
    }
    const Seqs ids{graph.input(GGML_TYPE_I32, tokens.data(), 1, 1, batch), {}};
    const Seqs hidden =
        decoder_.stack.forward(graph, decoder_.frontend.forward(graph, ids), &memory);
    ggml_tensor* logits = decoder_.final_proj.forward(graph, hidden.values);

    std::vector<Scores> scores(batch);
    graph.compute(graph.custom({1}, {logits}, [&](ggml_tensor*, int thread, int num_threads) {
        for (int64_t row = thread; row < batch; row += num_threads) {
            const float* values = static_cast<const float*>(logits->data) + row * logits->ne[0];
            scores[row] = select_scores(values, logits->ne[0], queries[row]);
        }
    }));
    state_.advance(batch, 1);
    return scores;
}

}  // namespace unity
