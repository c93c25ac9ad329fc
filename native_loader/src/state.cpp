#include "state.h"

#include <algorithm>
#include <numeric>

#include "compute/allocation.h"
#include "error.h"

namespace unity {

void KeyValueCache::reserve(int64_t model_dim, int64_t num_rows) {
    if (keys && keys->ne[1] >= num_rows) return;
    const int64_t capacity = std::max(num_rows, keys ? 2 * keys->ne[1] : 0);
    ggml_context_ptr context = new_context(2 * ggml_tensor_overhead());
    ggml_tensor* new_keys = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, model_dim, capacity);
    ggml_tensor* new_values = ggml_dup_tensor(context.get(), new_keys);
    ggml_backend_buffer_ptr buffer(
        ggml_backend_alloc_ctx_tensors_from_buft(context.get(), ggml_backend_cpu_buffer_type()));
    if (!buffer) throw std::bad_alloc();
    if (keys) {
        ggml_backend_tensor_get(keys, new_keys->data, 0, ggml_nbytes(keys));
        ggml_backend_tensor_get(values, new_values->data, 0, ggml_nbytes(values));
    }
    keys = new_keys;
    values = new_values;
    context_ = std::move(context);
    buffer_ = std::move(buffer);
}

std::vector<int32_t> State::self_rows(int64_t batch_size, int64_t new_steps) const {
    std::vector<int32_t> rows;
    for (int64_t b = 0; b < batch_size; ++b) {
        if (num_steps_) rows.insert(rows.end(), history_[b].begin(), history_[b].end());
        for (int64_t t = 0; t < new_steps; ++t) rows.push_back(num_rows_ + b * new_steps + t);
    }
    return rows;
}

void State::set_sources(int64_t batch_size, int64_t source_len, const std::vector<int32_t>& lens) {
    sources_.resize(batch_size);
    std::iota(sources_.begin(), sources_.end(), 0);
    source_len_ = source_len;
    lens_by_source_ = lens;
}

std::vector<int32_t> State::source_rows() const {
    std::vector<int32_t> rows;
    for (const int32_t source : sources_) {
        for (int64_t t = 0; t < source_len_; ++t) rows.push_back(source * source_len_ + t);
    }
    return rows;
}

std::vector<int32_t> State::source_lens() const {
    std::vector<int32_t> lens;
    if (lens_by_source_.empty()) return lens;
    for (const int32_t source : sources_) lens.push_back(lens_by_source_[source]);
    return lens;
}

void State::advance(int64_t batch_size, int64_t new_steps) {
    history_.resize(batch_size);
    for (std::vector<int32_t>& rows : history_) {
        for (int64_t t = 0; t < new_steps; ++t) rows.push_back(num_rows_++);
    }
    num_steps_ += new_steps;
}

void State::reorder(const std::vector<int32_t>& order) {
    if (order.empty()) bad_input("a state must keep at least one sequence");
    std::vector<std::vector<int32_t>> history;
    std::vector<int32_t> sources;
    decltype(sequences_) sequences;
    for (const int32_t index : order) {
        if (index < 0 || index >= batch_size()) {
            bad_input("the state has ", batch_size(), " sequences, and no sequence ", index);
        }
        if (sequences_.count(index)) sequences[history.size()] = sequences_[index];
        history.push_back(history_[index]);
        if (!sources_.empty()) sources.push_back(sources_[index]);
    }
    sequences_ = std::move(sequences);
    history_ = std::move(history);
    sources_ = std::move(sources);
}

}  // namespace unity
