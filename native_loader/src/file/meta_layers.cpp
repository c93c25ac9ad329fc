// Applies `formats/meta_layers.txt`, which explains its own format.
#include <algorithm>

#include "file/model_file.h"
#include "file/table.h"

namespace unity {
namespace {

constexpr const char* layer_table =
#include "meta_layers.inc"
    ;

std::vector<TableRow> applicable_rows(const Config& hparams) {
    const auto is_unmet = [&](const std::string& word) {
        return word.rfind("if:", 0) == 0 && hparams.get_or<int64_t>(word.substr(3)) == 0;
    };
    std::vector<TableRow> rows;
    for (const TableRow& row : table_rows(layer_table)) {
        if (std::none_of(row.begin(), row.end(), is_unmet)) rows.push_back(row);
    }
    return rows;
}

std::string with_numbers_as_n(std::string name) {
    for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
        const size_t end = std::min(name.find_first_not_of("0123456789", dot + 1), name.size());
        if (end > dot + 1) name.replace(dot + 1, end - dot - 1, "N");
    }
    return name;
}

}  // namespace

void infer_layer_options(ModelFile& file) {
    const std::vector<TableRow> rows = applicable_rows(file.hparams);
    const auto& entries = file.layer_config.entries();
    // Meta's converter lists the last layer first.
    for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
        const std::string name = parent_of(entry->first);
        const std::string generic = with_numbers_as_n(name);
        const auto row = std::find_if(rows.begin(), rows.end(), [&](const TableRow& each) {
            return each[0][0] == '*' ? ends_with(generic, each[0].substr(1)) : generic == each[0];
        });
        if (row == rows.end()) continue;
        if ((*row)[1] != "Module") file.layer_options.set(join(name, "kind"), (*row)[1]);
        for (const std::string& word : *row) {
            if (const size_t equals = word.find('='); equals != std::string::npos) {
                file.layer_options.set(join(name, word.substr(0, equals)), word.back() == '1');
            }
        }
    }
}

}  // namespace unity
