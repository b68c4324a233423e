add_library(dnncuda_engine STATIC concat_views.cpp fuse.cpp graph.cpp layout.cpp plan.cpp precision.cpp)
target_link_libraries(dnncuda_engine PUBLIC dnncuda_layers)

add_library(dnncuda_gpu MODULE cuda_backend.cpp cuda_executor.cpp tuner.cpp)
target_link_libraries(dnncuda_gpu PRIVATE dnncuda_engine dnncuda_kernels)
target_link_options(dnncuda_gpu PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,defs)
