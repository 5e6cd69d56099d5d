// Proves that the toolkit, the driver and every GPU work together.
// The argument, if any, is the number of GPUs that the instance type has.
// <vector> is here on purpose: a mismatch between nvcc and the host's library shows only in its headers.
#include <vector>

#include "check.h"

static const int kCount = 4096;
static const int kBlock = 256;

__global__ void square(int* values) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    values[index] = index * index;
}

static bool squares_are_right(int device) {
    std::vector<int> values(kCount);
    const size_t bytes = values.size() * sizeof(int);
    int* on_device = nullptr;

    check(cudaSetDevice(device), "selecting the GPU");
    check(cudaMalloc(&on_device, bytes), "allocating GPU memory");
    square<<<kCount / kBlock, kBlock>>>(on_device);
    check(cudaGetLastError(), "launching the kernel");
    check(cudaMemcpy(values.data(), on_device, bytes, cudaMemcpyDeviceToHost), "reading the result");
    check(cudaFree(on_device), "freeing GPU memory");

    for (int index = 0; index < kCount; ++index) {
        if (values[index] != index * index) {
            std::fprintf(stderr, "GPU %d: %d squared came back as %d\n", device, index, values[index]);
            return false;
        }
    }
    return true;
}

int main(int argc, char** argv) {
    int devices = 0;
    // Having no GPU is an error of this call, so the loop below runs at least once.
    check(cudaGetDeviceCount(&devices), "looking for a GPU");
    if (argc > 1 && devices < std::atoi(argv[1])) {
        std::fprintf(stderr, "CUDA finds %d of the %s GPUs that this instance type has.\n", devices, argv[1]);
        return 1;
    }
    for (int device = 0; device < devices; ++device) {
        if (!squares_are_right(device)) {
            return 1;
        }
    }
    std::puts("ok");
    return 0;
}
