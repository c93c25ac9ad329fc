// Ctrl-C as a request to stop, so that a sound file is finished or removed first.
#pragma once

#include <unity.h>

// While this lasts, Ctrl-C cancels the context's work and ends any wait for a line.
class Interrupts {
  public:
    explicit Interrupts(unity_context* context);
    ~Interrupts();
};

bool was_interrupted();
