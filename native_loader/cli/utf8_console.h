#pragma once

#include <string>
#include <vector>

// Makes the program's arguments, input and output UTF-8 on Windows, where they are otherwise in a
// code page that cannot spell most languages. On other systems it changes nothing.
class Utf8Console {
  public:
    explicit Utf8Console(char** argv);
    ~Utf8Console();
    Utf8Console(const Utf8Console&) = delete;
    Utf8Console& operator=(const Utf8Console&) = delete;

    // Ends with a null pointer, as main's does.
    char** argv() const { return argv_; }

  private:
    char** argv_;
#ifdef _WIN32
    std::vector<std::string> arguments_;
    std::vector<char*> pointers_;
    unsigned input_code_page_, output_code_page_;
#endif
};
