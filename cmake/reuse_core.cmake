# Takes all that does not see OpenCV from another build of this tree, so that the CUDA code compiles once.

if(NOT EXISTS ${DNNCUDA_CORE_BUILD}/core-targets.cmake)
  message(FATAL_ERROR "DNNCUDA_CORE_BUILD is ${DNNCUDA_CORE_BUILD}, which is no build of dnncuda.")
endif()
load_cache(${DNNCUDA_CORE_BUILD} READ_WITH_PREFIX core_ CMAKE_CUDA_COMPILER NLOHMANN_JSON_INCLUDE_DIR)
set(NLOHMANN_JSON_INCLUDE_DIR ${core_NLOHMANN_JSON_INCLUDE_DIR})
cmake_path(GET core_CMAKE_CUDA_COMPILER PARENT_PATH CUDAToolkit_BIN_DIR)
find_package(CUDAToolkit REQUIRED)
include(${DNNCUDA_CORE_BUILD}/core-targets.cmake)

# The plugin looks for the GPU side beside itself.
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
file(CREATE_LINK ${DNNCUDA_CORE_BUILD}/lib/libdnncuda_gpu.so ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libdnncuda_gpu.so SYMBOLIC)
