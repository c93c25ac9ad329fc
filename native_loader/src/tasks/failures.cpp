#include "tasks/failures.h"

#include <new>

namespace unity {
namespace {

// A shorter text needs about as much memory as any other. If there is not even that much, a job
// should stop, and not go on to mark every item as bad.
constexpr size_t max_blameless_bytes = 1000;

}  // namespace

Failures::Failures(const Texts& texts, const Texts& targets) : errors_(texts.size()) {
    for (const std::string_view text : texts) sizes_bytes_.push_back(text.size());
    for (size_t i = 0; i < targets.size(); ++i) sizes_bytes_[i] += targets[i].size();
}

bool Failures::attempt(size_t index, const std::function<void()>& work) {
    try {
        if (!errors_[index]) work();
    } catch (const Error& error) {
        if (error.status != UNITY_ERROR_INPUT) throw;
        errors_[index] = error;
    } catch (const std::bad_alloc&) {
        const size_t size = sizes_bytes_[index];
        if (size <= max_blameless_bytes) throw Error(UNITY_ERROR_SYSTEM, "out of memory");
        errors_[index].emplace(UNITY_ERROR_SYSTEM,
                               concat("out of memory for a text of ", size, " bytes; split it"));
    }
    return !errors_[index];
}

void Failures::attempt_together(const Batch& batch, const std::function<void(const Batch&)>& work) {
    if (batch.empty()) return;
    if (batch.size() == 1) {
        attempt(batch[0], [&] { work(batch); });
        return;
    }
    try {
        return work(batch);
    } catch (const Error& error) {
        if (error.status != UNITY_ERROR_INPUT) throw;
    } catch (const std::bad_alloc&) {  // Half of the batch needs less.
    }
    const auto middle = batch.begin() + batch.size() / 2;
    attempt_together({batch.begin(), middle}, work);
    attempt_together({middle, batch.end()}, work);
}

}  // namespace unity
