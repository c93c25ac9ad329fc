// The seam between layers and devices. A layer says what it computes through these operations, and
// a subclass may decide how. `ggml/` states each plainly in stock nodes, which run on any device.
// The faster ones of `cpu/` are tested against those.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compute/activation.h"
#include "compute/cache.h"
#include "compute/executor.h"
#include "compute/graph.h"
#include "compute/matrix.h"
#include "compute/scores.h"
#include "compute/state.h"
#include "compute/visibility.h"

namespace unity {

// A key for each distance from a query to a key. Distances beyond the table use its nearest row.
struct DistanceKeys {
    Tensor* keys;  // `[model_dim, distances]`, or `[head_dim, distances]` if heads share them.
    int64_t zero_row;
    // If not null, these are added to a query before it meets the ordinary keys and these keys.
    Tensor* content_bias;
    Tensor* distance_bias;
};

// A learned term in the score of each head, which depends on the distance from a query to a key.
struct DistanceBias {
    const Matrix* table = nullptr;  // Each row has a value for each head. Null for no bias.
    // The table's row for each distance. The first is for the distance from the last query to the
    // first key, and the last is for that from the first query to the last key.
    std::vector<int32_t> rows;
    // If not empty, this says how many of `rows` each sequence skips, because it has that many
    // fewer keys than the longest.
    std::vector<int32_t> skipped = {};
};

// The queries of attention, and all else that it needs besides keys and values.
struct Queries {
    Tensor* values;  // `[model_dim, time, batch]`.
    int64_t num_heads;
    Visibility visibility;  // The last query has the position of the last key.
    float scale;            // Multiplies the products of queries and keys.
    std::optional<DistanceKeys> distances;
    DistanceBias bias;
    // Whether keys and values may be rounded to 8 bits. If so, each query sees all the keys, and
    // there are no distances or bias.
    bool may_round = false;
};

// Both are `[model_dim, time, batch]`.
struct KeysAndValues {
    Seqs keys;
    Tensor* values;
    bool may_be_f16 = false;  // Whether a cache may round them to that.
};

struct CachedRows : RowLists {
    const KeyValueCache* cache;
    bool grows;  // Whether each step adds rows, as in self-attention.
};

// Causal self-attention with a penalty that grows with distance (ALiBi).
struct AlibiInputs {
    // The new positions of one sequence, among the rows of `qkv`.
    struct Sequence {
        KeyValueCache* cache;  // Null if nothing is to be remembered.
        int64_t first_position, first_row, count;
    };

    Tensor* qkv;  // Each row is a query, a key and a value.
    std::vector<Sequence> sequences;
    int64_t num_heads;
    float bias_max;
    float clip;  // The largest magnitude in `qkv`, or infinity.
};

// A dense convolution that pads with zeros to keep the length, and the steps around it.
struct Convolution {
    int64_t kernel_size;  // Odd.
    int64_t dilation;
    float input_slope;  // The input first goes through a leaky ReLU of this slope, from 0 to 1.
    Tensor* bias;       // This and `residual` are added to the result, unless they are null.
    Tensor* residual;
};

// Adds nodes to one graph, and then computes it. Features are contiguous f32 `[dim, time, batch]`.
// The arguments must fit each other, because a ggml assertion kills the process.
class Ops {
  public:
    Ops(Executor& executor, Graph& nodes, State* remembered)
        : graph(nodes), state(remembered), executor_(executor) {}
    virtual ~Ops() = default;

    // Returns the matrix times each position of `x`, plus `bias` if that is not null.
    Tensor* project(const Matrix& weight, Tensor* x, Tensor* bias);
    // Does what `project` does, for inputs of up to 128 times the largest f16.
    virtual Tensor* project_large(const Matrix& weight, Tensor* x, Tensor* bias);
    // Returns the table's row for each index. Indices of `[1, time, batch]` give
    // `[row_size, time, batch]`.
    virtual Tensor* look_up(const Matrix& table, Tensor* indices);
    // Does what `look_up` does, with the rows of a tensor as the table.
    Tensor* select_rows(Tensor* x, Tensor* indices);

    // In these two, `y` is repeated along the axes on which its extent is 1.
    Tensor* add(Tensor* x, Tensor* y) { return ggml_add(graph, x, y); }
    Tensor* multiply(Tensor* x, Tensor* y) { return ggml_mul(graph, x, y); }
    Tensor* scale(Tensor* x, float factor) { return ggml_scale(graph, x, factor); }
    // `bias` may be null.
    virtual Tensor* layer_norm(Tensor* x, Tensor* weight, Tensor* bias, float eps);
    virtual Tensor* rms_norm(Tensor* x, Tensor* weight, float eps);
    virtual Tensor* activate(Function function, Tensor* x);
    Tensor* tanh(Tensor* x) { return ggml_tanh(graph, x); }
    // Returns the first half of each position, times the sigmoid of its second half (GLU).
    virtual Tensor* gate(Tensor* x);

    // Returns the features of `x` followed by those of `y`, at each position.
    Tensor* join_features(Tensor* x, Tensor* y) { return ggml_concat(graph, x, y, 0); }
    Tensor* some_features(Tensor* x, int64_t first, int64_t count);
    // Adds positions of zeros before and after each sequence.
    Tensor* pad(Tensor* x, int64_t before, int64_t after);
    // Joins each `count` positions into one, and drops those that are left over.
    Tensor* join_positions(Tensor* x, int64_t count);
    // Returns each window of `size` positions as one position, in which the taps of each channel
    // lie together. A window's positions are `dilation` apart.
    Tensor* windows(Tensor* x, int64_t size, int64_t stride, int64_t dilation = 1);
    // Convolves each channel on its own, without padding. `taps` has a row of channels for each
    // position of a window.
    virtual Tensor* convolve_depthwise(Tensor* x, Tensor* taps);
    // Convolves all the channels. In a row of `weight`, the taps of each channel lie together.
    virtual Tensor* convolve(const Matrix& weight, Tensor* x, const Convolution& convolution);
    // Each position of `windows` holds several positions as wide as `bias`. This lays them `stride`
    // apart, sums where they overlap, drops `trim` positions from each end, and adds `bias`.
    virtual Tensor* overlap_add(Tensor* windows, int64_t stride, int64_t trim, Tensor* bias);

    virtual Tensor* attend(const Queries& queries, const KeysAndValues& memory);
    virtual Tensor* attend_cached(const Queries& queries, const CachedRows& memory);
    // Attends from each sequence of the state to its source. `added` has the layer's keys and
    // values for the state's new sources, and is null if there are none.
    virtual Tensor* attend_to_sources(const Queries& queries, const void* layer,
                                      const KeysAndValues* added);
    // Attends with ALiBi, and stores the new keys and values in each sequence's cache. A position's
    // result must not depend on which others come with it, so that checking a draft does not change
    // the output.
    virtual Tensor* attend_alibi(const AlibiInputs& inputs);
    // Writes the positions of `added` into these rows of the cache, before any later node.
    virtual void remember(KeyValueCache& cache, const std::vector<int32_t>& rows,
                          const KeysAndValues& added);
    // Returns the keys and values in these rows of a cache.
    virtual KeysAndValues recall(const CachedRows& memory);

    // These two are for inspecting attention. The first returns `[keys, queries, heads, batch]`,
    // and the second `[head_dim, time, heads, batch]`.
    Tensor* attention_weights(const Queries& queries, const Seqs& keys);
    Tensor* split_heads(Tensor* x, int64_t num_heads);

    // Projects each position of `hidden` to logits, computes the graph, and returns the scores that
    // the position's query asks for. Unless `exact` is set, an implementation may approximate the
    // logits of unlikely tokens.
    virtual std::vector<Scores> best_tokens(const Matrix& weight, Tensor* bias, Tensor* hidden,
                                            const std::vector<Query>& queries, bool exact);

    // Computes the graph. Returns each output as a contiguous tensor that `values_of` can read.
    std::vector<Tensor*> compute(std::vector<Tensor*> outputs);
    Tensor* compute(Tensor* output) { return compute(std::vector{output})[0]; }

    // Returns a mask of 0 and -inf, shaped `[keys, queries, 1, batch]`, or null if every key may be
    // seen. Packed sequences do not see each other.
    Tensor* attention_mask(int64_t num_queries, int64_t num_keys, Visibility visibility,
                           const std::vector<int32_t>& key_lens);
    // Returns the values of `x`, with zeros at its padded positions.
    Tensor* zero_padding(const Seqs& x);

    Share sharing() { return executor_.sharing(); }

    int64_t first_step() const { return state ? state->num_steps() : 0; }
    // Returns the place of each position of `x` in its sequence. If all the sequences of the batch
    // start at the same place, there is one list for them all. Otherwise their lists follow each
    // other.
    std::vector<int32_t> positions_of(const Tensor* x) const;

    Graph& graph;
    State* const state;       // Or null.
    std::vector<Span> spans;  // Set if the input's rows are several sequences, packed.
    // A layer that has an entry here puts its queries in it, and `compute` makes them readable.
    std::map<const void*, Tensor*> watched_queries;

  protected:
    virtual Tensor* product(const Matrix& weight, Tensor* x, Tensor* bias);
    // Returns `columns` in the type in which they are multiplied by the weights.
    virtual Tensor* inputs_for(const Matrix& weight, Tensor* columns);
    // Returns the dot product of each row of `a` with each row of `b`.
    virtual Tensor* dot_products(Tensor* a, Tensor* b);
    // Shows `x` to whoever observes the inputs of matrices.
    void note_input(const Matrix& weight, Tensor* x);

    ggml_backend_buffer_type_t cache_memory() const { return executor_.memory(); }

    Executor& executor_;

  private:
    Tensor* scores_with_distances(Tensor* queries, Tensor* keys, const DistanceKeys& distances);
    Tensor* bias_by_key(const DistanceBias& bias, int64_t num_queries, int64_t num_keys);
    Tensor* weighted_values(Tensor* weights, Tensor* values);
    Tensor* attend_alibi_sequence(const AlibiInputs& inputs, const AlibiInputs::Sequence& sequence);
    Tensor* distance_mask(int64_t first_position, int64_t num_queries, int64_t num_keys);
};

// Returns the values of a tensor that `compute` gave. They last until its executor's next graph.
inline float* values_of(const Tensor* tensor) {
    return static_cast<float*>(tensor->data);
}

}  // namespace unity
