// Takes the place of the rest of this folder in a build without UNITY_SPEAKING.
#include "tasks/speak/speaker.h"

namespace unity {

std::unique_ptr<Speaker> make_speaker(const Engine&, const unity_options&, const Language*) {
    left_out("speak", "UNITY_SPEAKING");
}

}  // namespace unity
