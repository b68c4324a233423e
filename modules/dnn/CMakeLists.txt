# Capture and import. Objects, so that the linker keeps the rules, which only register themselves.
file(GLOB rules CONFIGURE_DEPENDS rules/*.cpp)
add_library(dnncuda_import OBJECT
  backend_loader.cpp capture.cpp compose.cpp cpu_layer.cpp delivery.cpp import.cpp mats.cpp net_inputs.cpp
  private_abi.cpp rules.cpp sliding.cpp suppression.cpp ${rules})
target_include_directories(dnncuda_import PUBLIC include)
set_source_files_properties(backend_loader.cpp PROPERTIES COMPILE_DEFINITIONS DNNCUDA_SONAME="${plugin_soname}")
target_link_libraries(dnncuda_import PUBLIC dnncuda_engine opencv_dnn opencv_core ${CMAKE_DL_LIBS})

add_library(dnncuda SHARED
  plugin/api.cpp plugin/gpu_net.cpp plugin/hooks.cpp plugin/inputs.cpp plugin/messages.cpp plugin/net_state.cpp
  plugin/originals.cpp plugin/pinned_pool.cpp plugin/plan_cache.cpp plugin/process.cpp plugin/worker.cpp)
if(OpenCV_VERSION VERSION_GREATER_EQUAL 5)
  file(GLOB graph_rules CONFIGURE_DEPENDS graph_rules/*.cpp)
  target_sources(dnncuda_import PRIVATE graph_engine.cpp spill.cpp ${graph_rules})
  target_sources(dnncuda PRIVATE plugin/graph_hooks.cpp)
endif()
dnncuda_public_library(dnncuda plugin plugin/exports.map)
target_link_libraries(dnncuda PRIVATE dnncuda_import PUBLIC opencv_dnn opencv_core "$<BUILD_INTERFACE:${opencv_cxx_runtime}>")
# Link options precede all libraries, so the hooks come before OpenCV in whatever order a project lists the two.
# They are kept even if the program calls none of them itself.
target_link_options(dnncuda INTERFACE "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:dnncuda::plugin>,--pop-state")
if(TARGET dnncuda_gpu)
  add_dependencies(dnncuda dnncuda_gpu)
endif()
