// The decoder reads each target in one pass, as in training.
#include "tasks/corpus/score.h"

#include <algorithm>
#include <cmath>

#include "tasks/corpus/text_encoder.h"
#include "tasks/translate/source_text.h"
#include "tasks/translate/translator.h"

namespace unity {
namespace {

// The logits of this many positions take 66 MB with NLLB's vocabulary.
constexpr size_t positions_per_projection = 64;

class PairScorer {
  public:
    PairScorer(const Engine& engine, const unity_options& options)
        : lexicon_(engine.lexicon),
          executor_(engine.executor),
          truncate_(options.truncate),
          encoder_(engine.model, engine.lexicon, "score translations"),
          search_(engine, options),
          decoder_(search_.decoder()),
          direction_(engine.lexicon.direction(options.src_lang, options.tgt_lang)),
          prefix_(search_.prefix(direction_.target ? &direction_.target->token : nullptr, true)) {
        if (encoder_.output_dim() != decoder_.stack.input_dim) {
            bad_file("the file's encoder and decoder differ in width");
        }
        check_length("the prefix", prefix_.size(), longest_sequence(decoder_.frontend), false);
    }

    std::vector<PairScore> score(const Texts& sources, const Texts& targets, Failures& failures) {
        sources_.resize(sources.size());
        decoder_inputs_.resize(sources.size());
        scores_.resize(sources.size());
        std::vector<size_t> sizes(sources.size());
        for (size_t i = 0; i < sources.size(); ++i) {
            executor_.check_cancelled();
            if (!failures.attempt(i, [&] { tokenize(sources[i], targets[i], i); })) continue;
            sizes[i] = std::max(sources_[i].size(), decoder_inputs_[i].size());
        }
        for (const Failures::Batch& batch : batches_by_size(sizes)) {
            failures.attempt_together(batch, [&](const Failures::Batch& own) { score(own); });
        }
        return std::move(scores_);
    }

  private:
    void score(const std::vector<size_t>& batch) {
        Tokens wanted;
        for (const size_t index : batch) {
            const Tokens& tokens = scores_[index].tokens;
            wanted.insert(wanted.end(), tokens.begin(), tokens.end());
        }
        const std::vector<float> log_probs = log_probs_of(wanted, decode(batch));
        auto next = log_probs.begin();
        for (const size_t index : batch) {
            PairScore& found = scores_[index];
            found.step_scores.assign(next, next + found.tokens.size());
            next += found.tokens.size();
        }
    }

    void tokenize(std::string_view text, std::string_view translation, size_t index) {
        Sequence source = encoder_.tokenize(text, direction_, truncate_);
        const bool has_unknown =
            check_readable("the translation", translation, *lexicon_.target_tokenizer);
        Tokens target = lexicon_.target_tokenizer->encode(translation);
        target.push_back(lexicon_.special.eos);
        decoder_.frontend.embed.check_ids(target.data(), target.size());
        // The last token is only predicted, and takes no position.
        const size_t room = longest_sequence(decoder_.frontend) - prefix_.size() + 1;
        check_length("a translation", target.size(), room, truncate_);
        const bool is_truncated = source.is_truncated || target.size() > room;
        target.resize(std::min(target.size(), room));

        Tokens& input = decoder_inputs_[index] = prefix_;
        input.insert(input.end(), target.begin(), target.end() - 1);
        sources_[index] = std::move(source.tokens);
        scores_[index] = {std::move(target), {}, is_truncated, has_unknown || source.has_unknown};
    }

    // The decoder's output at each position that predicts a scored token, pair after pair.
    std::vector<float> decode(const std::vector<size_t>& batch) const {
        std::vector<const Tokens*> sources, inputs;
        for (const size_t index : batch) {
            sources.push_back(&sources_[index]);
            inputs.push_back(&decoder_inputs_[index]);
        }
        const std::unique_ptr<Ops> ops = executor_.begin();
        const Seqs memory = encoder_.forward(*ops, sources, encoder_.num_layers());
        const Seqs ids = padded_ids(*ops, decoder_.frontend.embed, inputs);
        const Seqs hidden =
            decoder_.stack.forward(*ops, decoder_.frontend.forward(*ops, ids), &memory);
        const int64_t dim = hidden.dim(), time = hidden.time();
        const float* values = values_of(ops->compute(hidden.values));

        std::vector<float> kept;
        for (size_t i = 0; i < batch.size(); ++i) {
            const float* own = values + i * time * dim;
            kept.insert(kept.end(), own + (prefix_.size() - 1) * dim,
                        own + inputs[i]->size() * dim);
        }
        return kept;
    }

    // `hidden` has a row for each token.
    std::vector<float> log_probs_of(const Tokens& tokens, const std::vector<float>& hidden) const {
        const Linear& output = decoder_.final_proj;
        std::vector<float> log_probs;
        for (size_t first = 0; first < tokens.size(); first += positions_per_projection) {
            const size_t count = std::min(positions_per_projection, tokens.size() - first);
            std::vector<Query> queries;
            for (size_t i = 0; i < count; ++i) queries.push_back({0, 0, 1, {tokens[first + i]}});
            const std::unique_ptr<Ops> ops = executor_.begin();
            Tensor* rows = ops->graph.input(GGML_TYPE_F32, &hidden[first * output.input_dim],
                                            output.input_dim, 1, count);
            const bool exact = true;
            for (const Scores& scores :
                 ops->best_tokens(*output.weight, output.bias, rows, queries, exact)) {
                check_output_is_finite(!std::isnan(scores.wanted[0]));
                log_probs.push_back(scores.wanted[0]);
            }
        }
        return log_probs;
    }

    const Lexicon& lexicon_;
    Executor& executor_;
    bool truncate_;
    TextEncoder encoder_;
    TextSearch search_;
    const TokenDecoder& decoder_;
    Direction direction_;
    Tokens prefix_;
    // Each has an item for each pair.
    std::vector<Tokens> sources_;
    std::vector<Tokens> decoder_inputs_;
    std::vector<PairScore> scores_;
};

}  // namespace

std::vector<PairScore> score_pairs(const Engine& engine, const Texts& sources, const Texts& targets,
                                   const unity_options& options, Failures& failures) {
    if (options.ban || options.glossary || options.speak || options.tgt_langs) {
        bad_input("ban, glossary, speak and tgt_langs are for translating, not for scoring");
    }
    return PairScorer(engine, options).score(sources, targets, failures);
}

}  // namespace unity
