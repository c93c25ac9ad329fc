#include "compute/state.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace unity {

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
        if (sequences_.count(index)) sequences.emplace(history.size(), sequences_[index]);
        history.push_back(history_[index]);
        if (!sources_.empty()) sources.push_back(sources_[index]);
    }
    sequences_ = std::move(sequences);
    history_ = std::move(history);
    sources_ = std::move(sources);
}

}  // namespace unity
