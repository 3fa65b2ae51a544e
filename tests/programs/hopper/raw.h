// For programs whose only check is the GPU's output: they feed an instruction raw bits and print what comes back.
#pragma once

#include <string>

#include "hopper.h"

// Prints a digest, or every value if FULL is set, which shows where two runs differ.
template <class T>
void result(const std::string &label, const std::vector<T> &values) {
    if (getenv("FULL")) show(label.c_str(), values);
    else digest(label.c_str(), values);
}

template <class... Arguments>
std::string text(const char *format, Arguments... arguments) {
    char line[200];
    snprintf(line, sizeof line, format, arguments...);
    return line;
}
