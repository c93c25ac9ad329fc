// A batch takes a new sentence whenever one finishes. A large one is divided among lanes, which are
// groups of threads that never wait for each other.
#include "tasks/translate/token_translator.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>

#include "search/loops.h"
#include "tasks/translate/holes.h"

namespace unity {
namespace {

// A batch may hold this many source tokens for each sentence of its size, so it holds fewer
// sentences if they are long.
constexpr int64_t tokens_per_place = 128;
// The encoder takes about this many tokens at once: enough to pay for reading its weights, and few
// enough for their values to stay in the cache.
constexpr size_t tokens_per_encoding = 384;
// Each lane reads all the weights at every step, so it needs this many beams to be worth having.
constexpr size_t min_beams_per_lane = 12;
// By default a batch has at least this many sentences, and enough of them for this many beams.
// Either way, their tokens are limited as for the smaller number, which bounds the caches.
constexpr size_t default_sentences = 32, default_beams = 96;

}  // namespace

// Hands out the sources and collects their outputs. The longest go first, so that the lanes finish
// at about the same time.
class TokenTranslator::Queue {
  public:
    Queue(const std::vector<Source>& sources, const std::vector<const Language*>& languages)
        : targets(languages), outputs(sources.size() * languages.size()), sources_(sources) {
        for (const Source& source : sources) waiting_.push_back(&source);
        std::stable_sort(waiting_.begin(), waiting_.end(), [](const Source* a, const Source* b) {
            return a->tokens.size() > b->tokens.size();
        });
    }

    // Removes and returns as many sources as the encoder should take at once, but no more than
    // `most`. Returns none once the queue is empty.
    std::vector<const Source*> take(size_t most) {
        const std::lock_guard lock(mutex_);
        std::vector<const Source*> taken;
        size_t num_tokens = 0;
        while (!waiting_.empty() && taken.size() < most) {
            num_tokens += waiting_.front()->tokens.size() + 2;
            if (num_tokens > tokens_per_encoding && !taken.empty()) break;
            taken.push_back(waiting_.front());
            waiting_.pop_front();
        }
        return taken;
    }

    // Returns the index in `outputs` for this source and target language.
    size_t index_of(const Source* source, size_t target) const {
        return target * sources_.size() + (source - sources_.data());
    }

    // These two undo `index_of`.
    const Source& source_at(size_t index) const { return sources_[index % sources_.size()]; }
    const Language* target_at(size_t index) const { return targets[index / sources_.size()]; }

    const std::vector<const Language*>& targets;
    std::vector<std::vector<Output>> outputs;
    std::atomic<bool> has_failed = false;

  private:
    const std::vector<Source>& sources_;
    std::mutex mutex_;
    std::deque<const Source*> waiting_;
};

TokenTranslator::TokenTranslator(const Engine& engine, const unity_options& options,
                                 const Direction& direction)
    : lexicon_(engine.lexicon),
      executor_(engine.executor),
      direction_(direction),
      batch_size_(options.batch_size),
      batch_tokens_(tokens_per_place * (batch_size_ ? batch_size_ : default_sentences)),
      beam_size_(options.beam_size),
      frontend_(engine.model.needed<EmbeddingFrontend>("text_encoder_frontend", "translate text")),
      encoder_(engine.model.needed<Stack>("text_encoder", "translate text")),
      search_(engine, options) {
    check_range("batch_size", options.batch_size, 0, 4096);
    if (!batch_size_) batch_size_ = std::max(default_sentences, default_beams / beam_size_);
    if (frontend_.output_dim != encoder_.input_dim || encoder_.memory() != Layer::Memory::none) {
        bad_file("the file's text encoder does not fit its embedding");
    }
}

std::vector<std::vector<Output>> TokenTranslator::translate(
    const std::vector<Source>& sources, const std::vector<const Language*>& targets) const {
    if (sources.empty()) return {};
    const size_t num_at_once = std::min(batch_size_, sources.size() * targets.size());
    const size_t most_lanes =
        std::min<size_t>(executor_.max_lanes(), std::min(batch_size_, sources.size()));
    const size_t num_lanes =
        std::clamp<size_t>(num_at_once * beam_size_ / min_beams_per_lane, 1, most_lanes);
    const Capacity capacity{(num_at_once + num_lanes - 1) / num_lanes,
                            batch_tokens_ / static_cast<int64_t>(num_lanes)};
    Queue queue(sources, targets);
    executor_.run_lanes(num_lanes, [&](Executor& lane) {
        try {
            run_lane(lane, queue, capacity);
        } catch (...) {
            queue.has_failed = true;
            throw;
        }
    });
    return std::move(queue.outputs);
}

void TokenTranslator::run_lane(Executor& lane, Queue& queue, Capacity capacity) const {
    Searches searches = search_.new_searches();
    DecoderScorer scorer = search_.new_scorer(lane);
    std::deque<std::pair<const Source*, Encoded>> ready;
    std::map<size_t, SearchResult> with_holes;  // Each waits for its second search.
    const size_t num_targets = queue.targets.size();
    size_t target = 0;  // The next target language for the source at the front of `ready`.
    while (!queue.has_failed) {
        while (searches.size() < capacity.num_sentences &&
               searches.num_source_tokens() < capacity.num_tokens) {
            if (ready.empty()) {
                // Before its first step, a lane takes only what it has room for, and leaves the
                // rest to the other lanes.
                const size_t room = capacity.num_sentences - searches.size();
                const size_t num_places = searches.has_stepped() ? capacity.num_sentences : room;
                const auto taken = queue.take((num_places + num_targets - 1) / num_targets);
                if (taken.empty()) break;
                std::vector<Encoded> encoded = encode(lane, taken);
                for (size_t i = 0; i < taken.size(); ++i)
                    ready.emplace_back(taken[i], std::move(encoded[i]));
            }
            const auto& [source, encoded] = ready.front();
            scorer.add(encoded);
            searches.add(prompt_for(*source, encoded, queue.targets[target]),
                         queue.index_of(source, target));
            target = (target + 1) % num_targets;
            if (target == 0) ready.pop_front();
        }
        if (searches.size() == 0) return;
        for (auto& [index, result] : searches.step(scorer)) {
            if (auto first = with_holes.extract(index)) {
                result = with_other_wording(std::move(first.mapped()), result, lexicon_);
            } else if (search_.has_hole(result)) {
                const Source& source = queue.source_at(index);
                const Encoded encoded = encode(lane, {&source})[0];
                const Prompt prompt = prompt_for(source, encoded, queue.target_at(index));
                scorer.add(encoded);
                searches.add(prompt_for_other_wording(prompt, result.hypotheses[0], lexicon_),
                             index);
                with_holes.emplace(index, std::move(result));
                continue;
            }
            queue.outputs[index] = search_.outputs(std::move(result));
        }
    }
}

// The sources are packed one after another, with no padding.
std::vector<Encoded> TokenTranslator::encode(Executor& executor,
                                             const std::vector<const Source*>& sources) const {
    const std::unique_ptr<Ops> ops = executor.begin();
    Tokens ids;
    std::vector<Span> spans;
    for (const Source* source : sources) {
        const Tokens sequence = lexicon_.source_sequence(source->tokens, direction_);
        spans.push_back({nullptr, 0, int64_t(ids.size()), int64_t(sequence.size())});
        ids.insert(ids.end(), sequence.begin(), sequence.end());
    }
    frontend_.embed.check_ids(ids.data(), ids.size());
    if (spans.size() > 1) ops->spans = spans;
    const Seqs embedded = frontend_.forward(*ops, {ops->graph.indices(ids), {}});
    const Encoded packed(*ops, encoder_.forward(*ops, embedded));
    std::vector<Encoded> encoded;
    for (const Span& span : spans) encoded.push_back(packed.part(span.first_row, span.count));
    return encoded;
}

Prompt TokenTranslator::prompt_for(const Source& source, const Encoded& encoded,
                                   const Language* target) const {
    const int32_t* language = target ? &target->token : nullptr;
    Prompt prompt = search_.prompt(language, source.takes_prefix, encoded);
    prompt.source_loop_length = longest_loop(source.tokens);
    return prompt;
}

}  // namespace unity
