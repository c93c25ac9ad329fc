#include "tasks/translate/token_translator.h"

#include <algorithm>

#include "search/loops.h"

namespace unity {
namespace {

constexpr int64_t max_batch_tokens = 4096;

}  // namespace

TokenTranslator::TokenTranslator(const Network& model, const Lexicon& lexicon, Executor& executor,
                                 const unity_options& options, const Direction& direction)
    : lexicon_(lexicon),
      executor_(executor),
      direction_(direction),
      batch_size_(options.batch_size),
      frontend_(model.needed<EmbeddingFrontend>("text_encoder_frontend", "translate text")),
      encoder_(model.needed<Stack>("text_encoder", "translate text")),
      search_(model, lexicon, executor, options) {
    check_range("batch_size", options.batch_size, 1, 4096);
    if (frontend_.output_dim != encoder_.input_dim || encoder_.memory() != Layer::Memory::none) {
        bad_file("the file's text encoder does not fit its embedding");
    }
}

std::vector<std::vector<Output>> TokenTranslator::translate(
    const std::vector<Source>& sources) const {
    std::vector<const Source*> sorted;
    for (const Source& source : sources) sorted.push_back(&source);
    std::stable_sort(sorted.begin(), sorted.end(), [](const Source* a, const Source* b) {
        return a->tokens.size() > b->tokens.size();
    });
    std::vector<std::vector<Output>> outputs(sources.size());
    for (size_t start = 0, count; start < sorted.size(); start += count) {
        const size_t fits = max_batch_tokens / (sorted[start]->tokens.size() + 2);
        count = std::min(sorted.size() - start, std::clamp<size_t>(fits, 1, batch_size_));
        const std::vector<const Source*> batch(&sorted[start], &sorted[start] + count);
        std::vector<std::vector<Output>> found = search(batch, encode(batch));
        for (size_t i = 0; i < count; ++i) outputs[batch[i] - sources.data()] = std::move(found[i]);
    }
    return outputs;
}

Encoded TokenTranslator::encode(const std::vector<const Source*>& batch) const {
    std::vector<int32_t> ids, lens;
    for (const Source* source : batch) {
        Tokens sequence = lexicon_.source_sequence(source->tokens, direction_.source);
        lens.push_back(sequence.size());
        sequence.resize(lens[0], lexicon_.source_special.eos);
        ids.insert(ids.end(), sequence.begin(), sequence.end());
    }
    frontend_.embed.check_ids(ids.data(), ids.size());
    const std::unique_ptr<Ops> ops = executor_.begin();
    Seqs seqs{ops->graph.input(GGML_TYPE_I32, ids.data(), 1, lens[0], batch.size()), lens};
    if (lens.back() == lens[0]) seqs.lens.clear();
    return {*ops, encoder_.forward(*ops, frontend_.forward(*ops, seqs))};
}

std::vector<std::vector<Output>> TokenTranslator::search(const std::vector<const Source*>& batch,
                                                         Encoded encoded) const {
    const int32_t* language = direction_.target ? &direction_.target->token : nullptr;
    std::vector<Prompt> prompts;
    for (size_t i = 0; i < batch.size(); ++i) {
        const Tokens prefix = search_.prefix(language, batch[i]->takes_prefix);
        const int64_t length = encoded.lens.empty() ? encoded.time : encoded.lens[i];
        prompts.push_back({prefix, length, longest_loop(batch[i]->tokens), {}});
    }
    std::vector<std::vector<Output>> outputs;
    for (SearchResult& result : search_.run(std::move(encoded), prompts)) {
        outputs.push_back(search_.outputs(std::move(result)));
    }
    return outputs;
}

}  // namespace unity
