#include "translate/decoder_scorer.h"

namespace unity {
namespace {

// Below this, the output projection is too small a part of a step to be worth approximating.
constexpr int64_t min_rough_vocabulary = 8192;

}  // namespace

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
    const Linear& output = decoder_.final_proj;
    const bool is_rough = !exact_ && output.output_dim >= min_rough_vocabulary &&
                          output.weight->has_rough_form(graph);
    ggml_tensor* logits = is_rough
                              ? output.weight->project_roughly(graph, hidden.values, output.bias)
                              : output.forward(graph, hidden.values);

    std::vector<Scores> scores(batch);
    graph.compute(
        graph.for_each(batch, {1}, {logits, hidden.values}, [&](ggml_tensor*, int64_t row) {
            const float* values = floats(logits) + row * logits->ne[0];
            const auto exact_logits = [&](const std::vector<int32_t>& rows) {
                std::vector<float> products = output.weight->project_rows(
                    *graph.kernels(), floats(hidden.values) + row * hidden.dim(), rows);
                for (size_t i = 0; output.bias && i < rows.size(); ++i)
                    products[i] += floats(output.bias)[rows[i]];
                return products;
            };
            scores[row] = is_rough ? rescore(values, logits->ne[0], queries[row], exact_logits)
                                   : select_scores(values, logits->ne[0], queries[row]);
        }));
    state_.advance(batch, 1);
    return scores;
}

}  // namespace unity
