#include "compute/state.h"

#include <algorithm>

#include "base/error.h"

namespace unity {
namespace {

using Rows = std::vector<int32_t>;

// Returns the lowest `count` rows that are in none of the lists.
Rows free_rows(const std::vector<const Rows*>& lists, size_t count) {
    std::vector<char> is_taken;
    for (const Rows* list : lists) {
        for (const size_t row : *list) {
            if (row >= is_taken.size()) is_taken.resize(2 * row + 1);
            is_taken[row] = true;
        }
    }
    Rows found;
    for (size_t row = 0; found.size() < count; ++row) {
        if (row >= is_taken.size() || !is_taken[row]) found.push_back(row);
    }
    return found;
}

void drop_lens_if_full(RowLists& lists) {
    if (*std::min_element(lists.lens.begin(), lists.lens.end()) == lists.length())
        lists.lens.clear();
}

// Returns the lists, each followed by its share of `added`. A short list is padded with its last
// row, since even a masked value must not be NaN.
RowLists join_lists(const std::vector<const Rows*>& lists, const Rows& added) {
    const size_t num_added = added.size() / lists.size();
    size_t longest = 0;
    for (const Rows* list : lists) longest = std::max(longest, list->size() + num_added);
    RowLists joined;
    joined.rows.reserve(longest * lists.size());
    for (const Rows* list : lists) {
        const auto own_added = added.begin() + joined.batch * num_added;
        ++joined.batch;
        joined.rows.insert(joined.rows.end(), list->begin(), list->end());
        joined.rows.insert(joined.rows.end(), own_added, own_added + num_added);
        const int32_t last = joined.rows.back();
        joined.rows.resize(joined.batch * longest, last);
        joined.lens.push_back(list->size() + num_added);
    }
    drop_lens_if_full(joined);
    return joined;
}

}  // namespace

int64_t State::length_of(int64_t index) const {
    return index < batch_size() ? sequences_[index].rows.size() : 0;
}

std::shared_ptr<SourceMemory> State::add_source(int32_t size, int32_t len) {
    const auto is_gone = [](const auto& source) { return source.expired(); };
    sources_.erase(std::remove_if(sources_.begin(), sources_.end(), is_gone), sources_.end());
    std::vector<const Rows*> in_use;
    for (const auto& source : sources_) in_use.push_back(&source.lock()->rows);
    const auto added =
        std::make_shared<SourceMemory>(SourceMemory{free_rows(in_use, size), len, {}});
    sources_.push_back(added);
    new_sources_.push_back(added);
    source_step_.written.insert(source_step_.written.end(), added->rows.begin(), added->rows.end());
    return added;
}

void State::add_sequence(std::shared_ptr<SourceMemory> source) {
    sequences_.push_back({{}, std::move(source)});
    source_step_.read = {};
}

const State::Step& State::self_step(int64_t batch_size, int64_t new_positions) {
    const size_t num_written = batch_size * new_positions;
    if (self_step_.read.batch == batch_size && self_step_.written.size() == num_written) {
        return self_step_;
    }
    const Rows none;
    std::vector<const Rows*> lists;
    for (const Sequence& each : sequences_) lists.push_back(&each.rows);
    lists.resize(batch_size, &none);
    self_step_.written = free_rows(lists, num_written);
    self_step_.read = join_lists(lists, self_step_.written);
    return self_step_;
}

const State::Step& State::source_step() {
    if (source_step_.read.batch) return source_step_;
    std::vector<const Rows*> lists;
    for (const Sequence& each : sequences_) lists.push_back(&each.source->rows);
    RowLists& read = source_step_.read;
    read = join_lists(lists, {});
    read.lens.clear();
    for (const Sequence& each : sequences_) read.lens.push_back(each.source->len);
    drop_lens_if_full(read);
    return source_step_;
}

void State::advance(int64_t batch_size, int64_t new_positions) {
    auto written = self_step(batch_size, new_positions).written.begin();
    sequences_.resize(batch_size);
    for (Sequence& each : sequences_) {
        each.rows.insert(each.rows.end(), written, written + new_positions);
        written += new_positions;
    }
    num_steps_ += new_positions;
    self_step_ = {};
    source_step_ = {};
    new_sources_.clear();
}

void State::reorder(const std::vector<int32_t>& order) {
    if (order.empty()) bad_input("a state must keep at least one sequence");
    std::vector<Sequence> sequences;
    decltype(own_caches_) own_caches;
    for (const int32_t index : order) {
        if (index < 0 || index >= batch_size()) {
            bad_input("the state has ", batch_size(), " sequences, and no sequence ", index);
        }
        if (own_caches_.count(index)) own_caches.emplace(sequences.size(), own_caches_[index]);
        sequences.push_back(sequences_[index]);
    }
    own_caches_ = std::move(own_caches);
    sequences_ = std::move(sequences);
    self_step_ = {};
    source_step_.read = {};
}

}  // namespace unity
