#include "tasks/corpus/text_encoder.h"

#include <algorithm>
#include <numeric>

#include "base/unicode.h"
#include "tasks/translate/source_text.h"

namespace unity {
namespace {

constexpr int64_t max_sequence_tokens = 4096;
// Enough to pay for reading the weights, and few enough for their values to stay in the cache.
constexpr size_t tokens_per_batch = 384;
// A foreign letter in a name leaves a sentence readable, and a foreign script does not.
constexpr double max_share_unknown = 0.15;

size_t count_visible(std::string_view text) {
    const std::u32string characters = to_code_points(text);
    return characters.size() - std::count_if(characters.begin(), characters.end(), is_space);
}

bool is_ascii_sign(char c) {
    return c > ' ' && c < 0x7f && !is_letter(c) && !is_number(c);
}

}  // namespace

int64_t longest_sequence(const EmbeddingFrontend& frontend) {
    return std::min(frontend.max_seq_len(), max_sequence_tokens);
}

bool check_readable(const char* what, std::string_view text, const Tokenizer& tokenizer) {
    const size_t size = count_visible(text);
    std::string lacking;
    for (const std::string& each : tokenizer.unknown_parts(text)) lacking += each;
    size_t num_unknown = count_visible(lacking);
    // The words of "Hello {name}" can be read without its braces.
    if (num_unknown < size)
        num_unknown -= std::count_if(lacking.begin(), lacking.end(), is_ascii_sign);
    const bool is_one_among_others = num_unknown == 1 && size > 3;
    if (num_unknown <= max_share_unknown * size || is_one_among_others) return !lacking.empty();
    UnknownCharacters unknown;
    unknown.note(tokenizer, text);
    bad_input("too much of ", what, " cannot be read, as ", unknown.warning());
}

std::vector<std::vector<size_t>> batches_by_size(const std::vector<size_t>& sizes) {
    std::vector<size_t> order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return sizes[a] < sizes[b]; });
    std::vector<std::vector<size_t>> batches;
    for (const size_t index : order) {
        if (sizes[index] == 0) continue;
        if (batches.empty() || (batches.back().size() + 1) * sizes[index] > tokens_per_batch) {
            batches.emplace_back();
        }
        batches.back().push_back(index);
    }
    return batches;
}

Seqs padded_ids(Ops& ops, const Embedding& embedding, const std::vector<const Tokens*>& sequences) {
    std::vector<int32_t> lens;
    for (const Tokens* sequence : sequences) lens.push_back(sequence->size());
    const int64_t time = *std::max_element(lens.begin(), lens.end());
    const int64_t batch = sequences.size();
    Tokens ids(time * batch);
    for (int64_t i = 0; i < batch; ++i) {
        std::copy(sequences[i]->begin(), sequences[i]->end(), &ids[i * time]);
    }
    embedding.check_ids(ids.data(), ids.size());
    return {ops.graph.input(GGML_TYPE_I32, ids.data(), 1, time, batch), lens};
}

TextEncoder::TextEncoder(const Network& model, const Lexicon& lexicon, const char* job)
    : lexicon_(lexicon),
      frontend_(model.needed<EmbeddingFrontend>("text_encoder_frontend", job)),
      stack_(model.needed<Stack>("text_encoder", job)) {
    if (frontend_.output_dim != stack_.input_dim || stack_.memory() != Layer::Memory::none) {
        bad_file("the file's text encoder does not fit its embedding");
    }
}

Sequence TextEncoder::tokenize(std::string_view text, const Direction& direction,
                               bool truncate) const {
    const bool has_unknown = check_readable("the text", text, *lexicon_.tokenizer);
    Tokens tokens = lexicon_.tokenizer->encode(text);
    const int64_t size = lexicon_.source_sequence({}, direction).size() + tokens.size();
    const int64_t limit = longest_sequence(frontend_);
    check_length("a text", size, limit, truncate);
    tokens.resize(tokens.size() - std::clamp<int64_t>(size - limit, 0, tokens.size()));
    Sequence sequence{lexicon_.source_sequence(tokens, direction), size > limit, has_unknown};
    if (sequence.tokens.empty()) bad_input("a text has no tokens");
    return sequence;
}

Seqs TextEncoder::forward(Ops& ops, const std::vector<const Tokens*>& sequences,
                          int64_t depth) const {
    const Seqs embedded = frontend_.forward(ops, padded_ids(ops, frontend_.embed, sequences));
    return stack_.hidden_state(ops, embedded, depth);
}

}  // namespace unity
