#ifdef QUICK
__global__ void add(int* sum, const int* values) { atomicAdd(sum, values[threadIdx.x]); }
#else
#include <thrust/device_vector.h>
#include <thrust/reduce.h>

int sum(const thrust::device_vector<int>& values) { return thrust::reduce(values.begin(), values.end()); }
#endif

int nvcc_host_gcc() { return __GNUC__; }
