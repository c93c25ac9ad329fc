#include "tasks/generate/language_model.h"

#include "tasks/engine.h"

namespace unity {
namespace {

int64_t context_of(const Network& model) {
    check_reads_text(model);
    if (!model.is_language_model()) bad_input("this is not a language model; use `translate`");
    const auto* decoder = model.find<Stack>("text_decoder");
    if (!decoder || decoder->memory() != Layer::Memory::none) {
        bad_file("the file is a language model, but has no decoder that runs alone");
    }
    const auto* size = model.file().hparams.get<int64_t>("max_seq_len");
    if (!size || *size < 2 || *size > 1 << 24) bad_file("the file's max_seq_len is out of range");
    return *size;
}

PassCost cost_of(const Network& model) {
    double num_weights = 0, num_bytes = 0;
    for (const auto& [name, tensor] : model.file().tensors) {
        const double num_blocks = tensor.data->size / ggml_type_size(tensor.type);
        num_weights += num_blocks * ggml_blck_size(tensor.type);
        num_bytes += tensor.data->size;
    }
    return PassCost::of_weights(num_weights, num_bytes);
}

}  // namespace

LanguageModel::LanguageModel(const Network& model, Executor& executor)
    : trained_context(context_of(model)),
      cost(cost_of(model)),
      executor_(executor),
      frontend_(model.needed<EmbeddingFrontend>("text_decoder_frontend", "generate")),
      stack_(model.needed<Stack>("text_decoder", "generate")),
      final_proj_(model.needed<Linear>("final_proj", "generate")) {}

LanguageModel::Output LanguageModel::read(const std::vector<Feed>& feeds) const {
    const std::unique_ptr<Ops> ops = executor_.begin();
    Tokens tokens, scored;
    for (const auto& [memory, own, num_scored] : feeds) {
        ops->spans.push_back(
            {&memory->caches, memory->size, int64_t(tokens.size()), int64_t(own.size())});
        tokens.insert(tokens.end(), own.begin(), own.end());
        for (int64_t i = num_scored; i > 0; --i) scored.push_back(tokens.size() - i);
        memory->size += own.size();
    }
    const Seqs ids{ops->graph.indices(tokens), {}};
    Tensor* hidden = stack_.forward(*ops, frontend_.forward(*ops, ids)).values;
    if (scored.empty()) return {values_of(ops->compute(hidden)), nullptr};
    Tensor* logits =
        final_proj_.forward(*ops, ops->select_rows(hidden, ops->graph.indices(scored)));
    const std::vector<Tensor*> computed = ops->compute({hidden, logits});
    return {values_of(computed[0]), values_of(computed[1])};
}

}  // namespace unity
