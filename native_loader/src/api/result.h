#pragma once

#include <memory>
#include <vector>

#include "tasks/translate/translation.h"

// Translations, and the C structures that point into them.
struct unity_result {
    explicit unity_result(std::vector<unity::Translation> results);

    const std::vector<unity::Translation> translations;
    const unity_translation* views;
    const unity_speech* speech_views;

  private:
    // Returns an array with `view(item)` for each item. It lasts as long as the result.
    template <class Item, class View>
    auto viewed(const std::vector<Item>& items, const View& view);

    std::vector<std::shared_ptr<void>> arrays_;
};
