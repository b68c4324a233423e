add_library(dnncuda_csl SHARED
  # The slowest to compile come first.
  normalization/planes.cu normalization/strips.cu softmax/columns.cu
  core/axes.cpp core/device.cu core/memory.cpp core/status.cpp core/stream.cpp core/validate.cpp
  cudnn/cudnn.cpp
  normalization/general.cu normalization/normalization.cpp normalization/pixels.cu normalization/plan.cpp
  normalization/tiles.cu normalization/tiling.cpp
  softmax/general.cu softmax/long_rows.cu softmax/odd_columns.cu softmax/plan.cpp softmax/rows.cu
  softmax/softmax.cpp softmax/tile.cu)
file(GLOB network_sources CONFIGURE_DEPENDS nn/*.cpp nn/*.cu)
target_sources(dnncuda_csl PRIVATE ${network_sources})
add_library(dnncuda::csl ALIAS dnncuda_csl)
set_target_properties(dnncuda_csl PROPERTIES EXPORT_NAME csl)

target_compile_features(dnncuda_csl PUBLIC cxx_std_17)
target_compile_options(dnncuda_csl PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -Xfatbin=-compress-all>)
target_include_directories(dnncuda_csl PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(dnncuda_csl SYSTEM PUBLIC ${CUDNN_INCLUDE_DIR} PRIVATE ${CUDNN_FRONTEND_INCLUDE_DIR})
target_compile_definitions(dnncuda_csl PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB)
target_link_libraries(dnncuda_csl PUBLIC CUDA::cudart CUDA::cublasLt ${CUDNN_LIBRARY})
