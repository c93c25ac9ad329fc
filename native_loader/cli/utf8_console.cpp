#include "utf8_console.h"

#ifdef _WIN32

#include <windows.h>
// This needs the types of windows.h.
#include <shellapi.h>

#include <cwchar>
#include <new>

namespace {

std::string to_utf8(const wchar_t* wide) {
    const int length = static_cast<int>(std::wcslen(wide));
    const int size = WideCharToMultiByte(CP_UTF8, 0, wide, length, nullptr, 0, nullptr, nullptr);
    std::string text(size, '\0');
    WideCharToMultiByte(CP_UTF8, 0, wide, length, text.data(), size, nullptr, nullptr);
    return text;
}

}  // namespace

Utf8Console::Utf8Console(char**)
    : input_code_page_(GetConsoleCP()), output_code_page_(GetConsoleOutputCP()) {
    int count = 0;
    wchar_t** wide = CommandLineToArgvW(GetCommandLineW(), &count);
    if (!wide) throw std::bad_alloc();
    for (int i = 0; i < count; ++i) arguments_.push_back(to_utf8(wide[i]));
    LocalFree(wide);
    for (std::string& argument : arguments_) pointers_.push_back(argument.data());
    pointers_.push_back(nullptr);
    argv_ = pointers_.data();
    SetConsoleCP(CP_UTF8);
    SetConsoleOutputCP(CP_UTF8);
}

// The console outlives the program.
Utf8Console::~Utf8Console() {
    SetConsoleCP(input_code_page_);
    SetConsoleOutputCP(output_code_page_);
}

#else

Utf8Console::Utf8Console(char** argv) : argv_(argv) {}

Utf8Console::~Utf8Console() = default;

#endif
