// Reverses each block of 256 values. It lacks a __syncthreads() between the store and the load.
#include "no_rocm.h"

__global__ __launch_bounds__(256) void reverse(float *data) {
  __shared__ float tile[256];
  float *block = data + 256 * blockIdx.x;
  tile[threadIdx.x] = block[threadIdx.x];
  block[threadIdx.x] = tile[255 - threadIdx.x];
}
