#include "interrupt.h"

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace {

std::atomic<unity_context*> context_to_cancel;
std::atomic<bool> is_interrupted;

void on_interrupt(int) {
    is_interrupted = true;
    unity_context_cancel(context_to_cancel);
}

void handle_interrupts(void (*handler)(int)) {
#ifdef _WIN32
    std::signal(SIGINT, handler);
#else
    struct sigaction action = {};  // `std::signal` would have an interrupted read start again.
    action.sa_handler = handler;
    for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
#endif
}

}  // namespace

Interrupts::Interrupts(unity_context* context) {
    context_to_cancel = context;
    handle_interrupts(on_interrupt);
}

Interrupts::~Interrupts() {
    handle_interrupts(SIG_DFL);
}

bool was_interrupted() {
    return is_interrupted;
}
