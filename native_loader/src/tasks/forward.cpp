#include "tasks/forward.h"

#include <algorithm>

#include "base/portable.h"

namespace unity {
namespace {

constexpr int64_t max_elements = int64_t{1} << 30;

int full_rank(Layer::Input input) {
    return input == Layer::Input::features ? 3 : 2;
}

Seqs to_seqs(Graph& graph, const unity_array& array, Layer::Input input) {
    const bool is_tokens = input == Layer::Input::tokens;
    if (array.dtype != (is_tokens ? UNITY_INT32 : UNITY_FLOAT32)) {
        bad_input("expected ", is_tokens ? "integer token ids" : "floating-point values");
    }
    const int rank = full_rank(input);
    if (array.rank < 1 || array.rank > rank) {
        bad_input("expected the axes ", rank == 3 ? "(batch, time, dim)" : "(batch, time)",
                  ", but the input has ", array.rank);
    }
    int64_t ne[3] = {1, 1, 1};
    int64_t elements = 1;
    for (int axis = 0; axis < array.rank; ++axis) {
        ne[axis] = array.shape[array.rank - 1 - axis];
        if (ne[axis] < 1) bad_input("the input is empty");
        if (ne[axis] > max_elements / elements) bad_input("the input has over 2^30 values");
        elements *= ne[axis];
    }
    if (!array.data) bad_input("the input has no data");
    const auto* values = static_cast<const float*>(array.data);
    if (!is_tokens && !are_finite(values, elements))
        bad_input("the input contains NaN or infinity");

    const int64_t time = ne[rank - 2], batch = ne[rank - 1];
    std::vector<int32_t> lens;
    if (array.seq_lens) lens.assign(array.seq_lens, array.seq_lens + batch);
    for (const int32_t len : lens) {
        if (len < 1 || len > time) bad_input("a length must be from 1 to ", time, ", not ", len);
    }
    const ggml_type type = is_tokens ? GGML_TYPE_I32 : GGML_TYPE_F32;
    return {graph.input(type, array.data, rank == 3 ? ne[0] : 1, time, batch), lens};
}

void check_arguments(const Layer& layer, size_t num_inputs, const std::string& output) {
    const size_t fewest = layer.memory() == Layer::Memory::required ? 2 : 1;
    const size_t most = layer.memory() == Layer::Memory::none ? 1 : 2;
    if (num_inputs < fewest || num_inputs > most) {
        const char* expected = "one input";
        if (layer.memory() == Layer::Memory::optional) expected = "one or two inputs";
        if (layer.memory() == Layer::Memory::required) {
            expected = "an input and the encoder's output";
        }
        bad_input("expected ", expected, ", but got ", num_inputs);
    }
    const std::vector<std::string> outputs = layer.extra_outputs();
    if (!output.empty() && std::find(outputs.begin(), outputs.end(), output) == outputs.end()) {
        bad_input("there is no output named '", output, "'");
    }
}

}  // namespace

ForwardResult forward(const Layer& layer, Executor& executor,
                      const std::vector<unity_array>& inputs, State* state,
                      const std::string& output) {
    check_arguments(layer, inputs.size(), output);
    const std::unique_ptr<Ops> ops = executor.begin(state);
    Call call{to_seqs(ops->graph, inputs[0], layer.input()), nullptr, inputs[0].data, output};
    const Seqs& x = call.x;
    if (layer.input() == Layer::Input::features && !layer.accepts(x.dim())) {
        bad_input("expected a last axis of ", layer.input_dim, ", but it is ", x.dim());
    }
    if (state && !x.lens.empty()) bad_input("an input that has a state cannot be padded");
    if (ops->first_step() > 0 && x.batch() != state->batch_size()) {
        bad_input("the state has ", state->batch_size(), " sequences, but the input has ",
                  x.batch());
    }
    Seqs memory;
    if (inputs.size() == 2) {
        memory = to_seqs(ops->graph, inputs[1], Layer::Input::features);
        call.memory = &memory;
        if (memory.dim() != x.dim() || (ops->first_step() == 0 && memory.batch() != x.batch())) {
            bad_input("the two inputs must have the same batch size and last axis");
        }
    }

    const Seqs result = layer.run(*ops, call);
    Tensor* values = ops->compute(result.values);
    if (state) state->advance(x.batch(), x.time());

    // The leading axes that the input left out are left out of the output too.
    int rank = layer.output_rank(call);
    const int omitted = rank > 2 ? full_rank(layer.input()) - inputs[0].rank : 0;
    for (int i = 0; i < omitted && values->ne[rank - 1] == 1; ++i) --rank;
    Shape shape(values->ne, values->ne + rank);
    std::reverse(shape.begin(), shape.end());  // From ggml's order to PyTorch's.
    const float* data = values_of(values);
    return {{data, data + ggml_nelements(values)}, std::move(shape), result.lens};
}

}  // namespace unity
