// The one owner of what calls make.
#pragma once

#include <any>
#include <memory>
#include <optional>
#include <vector>

#include "api/handles.h"
#include "tasks/failures.h"
#include "tasks/translate/translation.h"

// C structures, and the values that they point into.
struct unity_result {
    struct Item {
        std::any view;
        std::optional<unity::Error> error;
    };

    // Returns `value`, which now lasts as long as the result.
    template <class T>
    T& keep(T value) {
        const auto kept = std::make_shared<T>(std::move(value));
        kept_.push_back(kept);
        return *kept;
    }

    void add(std::any view) { items.push_back({std::move(view), {}}); }

    // Adds `view(value)` for each value, emptied if its input failed. The values may go through the
    // inputs several times, once for each language.
    template <class T, class View>
    void add_all(std::vector<T> values, const View& view, const unity::Failures& failures) {
        for (T& value : keep(std::move(values))) {
            const auto& error = failures.errors()[items.size() % failures.errors().size()];
            if (error) value = {};
            items.push_back({view(value), error});
        }
    }

    // Their arguments must outlive what these return.
    unity_segment view_of(const unity::Segment& segment);
    unity_speech view_of(const unity::Speech& speech);
    unity_translation view_of(const unity::Translation& translation);

    // Throws UNITY_ERROR_ITEMS if any item failed.
    void check_items() const;

    std::vector<Item> items;

  private:
    // Returns an array with `view(value)` for each value.
    template <class T, class View>
    auto viewed(const std::vector<T>& values, const View& view);

    std::vector<std::shared_ptr<void>> kept_;
};

namespace unity {

// Does as `guarded` does, and gives the caller the result that `fill` has filled.
template <class Fill>
unity_status with_result(unity_result** result, const Fill& fill) noexcept {
    return guarded([&] {
        *required(result, "result") = nullptr;
        auto made = std::make_unique<unity_result>();
        fill(*made);
        *result = made.release();
        (*result)->check_items();
    });
}

// Does the same with the context claimed, and gives `fill` its model too.
template <class Fill>
unity_status with_result(unity_context* context, unity_result** result, const Fill& fill) noexcept {
    return with_result(result, [&](unity_result& made) {
        const Claim claim(context, "context");
        fill(made, *context->loaded);
    });
}

}  // namespace unity
