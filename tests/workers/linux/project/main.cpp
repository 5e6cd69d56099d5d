#include <cstdio>

#include <cublas_v2.h>

// What makes a real project slow to compile. Only the benchmarks have time for it.
#ifndef QUICK
#include <iostream>
#include <regex>

void print_trimmed(const std::string& line) { std::cout << std::regex_replace(line, std::regex(" +$"), ""); }
#endif

int nvcc_host_gcc();

int main() {
    int cublas = 0;
    cublasGetProperty(MAJOR_VERSION, &cublas);
    std::printf("gcc %d, under nvcc %d, cublas %d\n", __GNUC__, nvcc_host_gcc(), cublas);
}
