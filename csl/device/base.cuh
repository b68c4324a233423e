// The headers of this folder are compiled by nvcc and, as text inside the library, by NVRTC, which has none of the
// toolkit's headers. Host code reads the structs in them that kernels take as parameters.
#pragma once

#include <cstdint>

#ifndef __CUDACC_RTC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace dnncuda::csl {

constexpr int kWarp = 32;
constexpr int kVectorBytes = 16;

#ifdef __CUDACC_RTC__
struct Half {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};
#else
using Half = __half;
using BFloat16 = __nv_bfloat16;
#endif

#ifdef __CUDACC__

/// Every kernel calls this before it touches global memory: it may have been started before the previous one ended.
__device__ __forceinline__ void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Tells the compiler that all of a warp has this value, so that it can use uniform registers, and knows that a branch
/// on it keeps the warp together.
template <class T>
__device__ __forceinline__ T uniform(T value) {
  return __shfl_sync(~0U, value, 0);
}

__device__ __forceinline__ unsigned char* dynamic_shared_memory() {
  extern __shared__ __align__(16) unsigned char memory[];
  return memory;
}

#endif

}  // namespace dnncuda::csl
