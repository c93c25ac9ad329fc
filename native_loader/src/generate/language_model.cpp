#include "generate/language_model.h"

#include "translate/translator.h"

namespace unity {
namespace {

int64_t context_of(const Model& model) {
    if (!model.file().is_language_model) bad_input("this is not a language model; use `translate`");
    const auto* size = model.file().hparams.get<int64_t>("max_seq_len");
    if (!size || *size < 2 || *size > 1 << 24) bad_file("the file's max_seq_len is out of range");
    return *size;
}

}  // namespace

LanguageModel::LanguageModel(const Model& model, Executor& executor)
    : trained_context(context_of(model)),
      executor_(executor),
      frontend_(needed<EmbeddingFrontend>(model, "text_decoder_frontend", "generate")),
      stack_(needed<Stack>(model, "text_decoder", "generate")),
      final_proj_(needed<Linear>(model, "final_proj", "generate")) {
    executor.reserve(model.max_nodes());
}

LanguageModel::Output LanguageModel::read(const std::vector<Feed>& feeds) const {
    Graph graph(executor_);
    Tokens tokens, scored;
    for (const auto& [memory, own, num_scored] : feeds) {
        graph.spans.push_back(
            {&memory->cache, memory->size, int64_t(tokens.size()), int64_t(own.size())});
        tokens.insert(tokens.end(), own.begin(), own.end());
        for (int64_t i = num_scored; i > 0; --i) scored.push_back(tokens.size() - i);
        memory->size += own.size();
    }
    const Seqs ids{graph.input(GGML_TYPE_I32, tokens.data(), 1, tokens.size()), {}};
    ggml_tensor* hidden = stack_.forward(graph, frontend_.forward(graph, ids)).values;
    if (scored.empty()) return {floats(graph.compute(hidden)), nullptr};
    ggml_set_output(hidden);
    ggml_tensor* logits = graph.compute(
        final_proj_.forward(graph, ggml_get_rows(graph, hidden, graph.indices(scored))));
    return {floats(hidden), floats(logits)};
}

}  // namespace unity
