#include "tasks/translate/translation.h"

#include <algorithm>

namespace unity {

void Translation::join_segments() {
    int64_t counts[UNITY_STOP_NO_INPUT + 1] = {};
    double total = 0;
    bool lacks_unknown = false;
    for (const Segment& segment : segments) {
        const Output& best = segment.outputs[0];
        if (!best.text.empty()) text += (text.empty() ? "" : segment.separator) + best.text;
        ++counts[best.hypothesis.stop_reason];
        lacks_unknown = lacks_unknown || best.lacks_unknown;
        total += best.hypothesis.score;
    }
    score = total / std::max<int64_t>(1, segments.size() - counts[UNITY_STOP_NO_INPUT]);
    for (const unity_stop_reason reason :
         {UNITY_STOP_EOS, UNITY_STOP_REPETITION, UNITY_STOP_LENGTH}) {
        if (counts[reason]) stop_reason = reason;
    }
    if (counts[UNITY_STOP_LENGTH]) warnings.push_back("the output was cut by the length limit");
    if (counts[UNITY_STOP_REPETITION]) warnings.push_back("the output was stopped for repetition");
    if (lacks_unknown) warnings.push_back("the output had characters that the model cannot spell");
    if (speech && speech->is_cut) warnings.push_back("the speech was cut by the length limit");
    if (speech && speech->num_dropped) {
        warnings.push_back(concat("the speech leaves out ", speech->num_dropped,
                                  " symbols that the vocoder has no sound for"));
    }
}

}  // namespace unity
