// Turns the status of a CUDA, cuDNN or cuBLAS call into CSL's exceptions.
#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <string_view>

namespace dnncuda::csl {

void check(cudaError_t status, std::string_view call);
void check(cudnnStatus_t status, std::string_view call);
void check(cublasStatus_t status, std::string_view call);

}  // namespace dnncuda::csl
