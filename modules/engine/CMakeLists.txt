add_library(dnncuda_engine STATIC
  attention.cpp branches.cpp concat_views.cpp fuse.cpp graph.cpp hoist.cpp layout.cpp plan.cpp precision.cpp
  tuning_cache.cpp view_passes.cpp)
target_link_libraries(dnncuda_engine PUBLIC dnncuda_layers)

add_library(dnncuda_gpu MODULE
  context.cpp cuda_backend.cpp cuda_executor.cpp kernel_builder.cpp lane.cpp machine.cpp
  plan_memory.cpp recording.cpp tuner.cpp)
target_link_libraries(dnncuda_gpu PRIVATE dnncuda_engine dnncuda_kernels ${CMAKE_DL_LIBS})
target_link_options(dnncuda_gpu PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,defs)
