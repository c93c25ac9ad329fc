// What scoring and embedding share: whole texts, encoded in padded batches.
#pragma once

#include <string_view>
#include <vector>

#include "model/network.h"
#include "tasks/decoder_scorer.h"
#include "tasks/lexicon.h"

namespace unity {

struct Sequence {
    Tokens tokens;  // With the special ones.
    bool is_truncated = false;
    bool has_unknown = false;
};

// Returns whether the vocabulary lacks some characters of a text. Throws if it lacks so many
// that the model cannot tell the text from others. `what` names it.
bool check_readable(const char* what, std::string_view text, const Tokenizer& tokenizer);

// Attention grows with the square of the length, and T5 has no limit of its own.
int64_t longest_sequence(const EmbeddingFrontend& frontend);

// Groups the indices of `sizes` into batches that need little padding. Sizes of 0 are left out.
std::vector<std::vector<size_t>> batches_by_size(const std::vector<size_t>& sizes);

// The sequences as one batch of ids.
Seqs padded_ids(Ops& ops, const Embedding& embedding, const std::vector<const Tokens*>& sequences);

class TextEncoder {
  public:
    // `job` is what the model cannot do if it has no text encoder.
    TextEncoder(const Network& model, const Lexicon& lexicon, const char* job);

    int64_t num_layers() const { return stack_.num_layers(); }
    int64_t output_dim() const { return stack_.output_dim; }

    Sequence tokenize(std::string_view text, const Direction& direction, bool truncate) const;
    // The hidden state after `depth` layers.
    Seqs forward(Ops& ops, const std::vector<const Tokens*>& sequences, int64_t depth) const;

  private:
    const Lexicon& lexicon_;
    const EmbeddingFrontend& frontend_;
    const Stack& stack_;
};

}  // namespace unity
