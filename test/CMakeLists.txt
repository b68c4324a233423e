find_package(GTest CONFIG QUIET)
if(NOT TARGET GTest::gmock_main)
  message(FATAL_ERROR "The tests need GoogleTest with GoogleMock. Install them (./run test does), "
                      "or pass -DDNNCUDA_BUILD_TESTS=OFF.")
endif()
include(GoogleTest)

set(user_cache "$ENV{XDG_CACHE_HOME}")
if(NOT user_cache)
  set(user_cache $ENV{HOME}/.cache)
endif()

find_program(VALGRIND_PROGRAM valgrind)

# COUNTED names a suite whose tests count instructions. It runs under Callgrind, and is skipped without Valgrind.
function(dnncuda_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "PREFIX;COUNTED" "SOURCES;LIBRARIES;PROPERTIES")
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE ${test_LIBRARIES} GTest::gmock_main)
  # Test bodies are slow to optimize, and gain nothing from it.
  target_compile_options(${name} PRIVATE -O0)
  list(LENGTH test_SOURCES count)
  if(count GREATER 2 AND "dnncuda_net_support" IN_LIST test_LIBRARIES)
    dnncuda_precompile(${name} <gmock/gmock.h> <opencv2/dnn.hpp>)
  elseif(count GREATER 2)
    dnncuda_precompile(${name} <gmock/gmock.h>)
  endif()
  if(test_COUNTED AND VALGRIND_PROGRAM)
    set(counts ${CMAKE_CURRENT_BINARY_DIR}/${name}.callgrind)
    add_test(NAME Counted.${test_COUNTED} COMMAND ${VALGRIND_PROGRAM} --quiet --tool=callgrind --combine-dumps=yes
      --zero-before=dnncuda_counted --dump-after=dnncuda_counted --callgrind-out-file=${counts}
      $<TARGET_FILE:${name}> --gtest_filter=${test_COUNTED}.*)
    set_tests_properties(Counted.${test_COUNTED} PROPERTIES ENVIRONMENT DNNCUDA_TEST_COUNTS=${counts}
      FAIL_REGULAR_EXPRESSION "Running 0 tests;SKIPPED")
    set(others TEST_FILTER -${test_COUNTED}.*)
  endif()
  gtest_discover_tests(${name} TEST_PREFIX "${test_PREFIX}" ${others} NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
    PROPERTIES ${test_PROPERTIES})
endfunction()

if(NOT DNNCUDA_CORE_BUILD)
  file(GLOB reference_nodes CONFIGURE_DEPENDS reference/nodes/*.cpp)
  add_library(dnncuda_reference STATIC
    reference/array.cpp reference/executor.cpp reference/nodes.cpp reference/operators.cpp ${reference_nodes})
  target_link_libraries(dnncuda_reference PUBLIC dnncuda_engine)
  dnncuda_precompile(dnncuda_reference)
  target_include_directories(dnncuda_reference SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})

  add_library(dnncuda_reference_gpu MODULE reference/backend.cpp)
  target_link_libraries(dnncuda_reference_gpu PRIVATE dnncuda_reference)
  target_link_options(dnncuda_reference_gpu PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/modules/engine/cuda/exports.map)

  add_library(dnncuda_gpu_support STATIC support/arrays.cpp support/attention_graphs.cpp support/gpu.cpp
    support/graphs.cpp support/quantized_graphs.cpp support/random_typed_graph.cpp)
  target_compile_options(dnncuda_gpu_support PRIVATE -O1)
  dnncuda_precompile(dnncuda_gpu_support <gtest/gtest.h>)
  target_link_libraries(dnncuda_gpu_support PUBLIC dnncuda_reference dnncuda_csl_internal GTest::gtest)

  dnncuda_add_test(csl_test LIBRARIES dnncuda_gpu_support SOURCES
    csl/core_test.cpp csl/normalization_gpu_test.cpp csl/plan_test.cpp csl/softmax_gpu_test.cpp
    reference/operators_test.cpp)
  dnncuda_add_test(engine_test COUNTED PlanningCost LIBRARIES dnncuda_gpu_support dnncuda_kernels SOURCES
    layers/expressions_gpu_test.cpp layers/general_nodes_gpu_test.cpp layers/nodes_fixture.cpp layers/nodes_gpu_test.cpp
    layers/wgmma_gpu_test.cpp
    modules/engine/graphs_test.cpp modules/engine/plan_test.cpp modules/engine/planning_cost_test.cpp
    modules/engine/quantized_graphs_test.cpp modules/engine/view_passes_test.cpp
    layers/sequence_nodes_gpu_test.cpp csl/compiler_test.cpp
    support/instructions.cpp)
  add_library(old_nvrtc SHARED csl/old_nvrtc.cpp)
  set_target_properties(old_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION ${CUDAToolkit_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/other)
  set_source_files_properties(csl/compiler_test.cpp PROPERTIES
    COMPILE_DEFINITIONS DNNCUDA_OLD_NVRTC="$<TARGET_FILE:old_nvrtc>")
  add_dependencies(engine_test dnncuda_gpu old_nvrtc)
  dnncuda_add_test(tuning_test LIBRARIES dnncuda_tuning SOURCES
    csl/cache_file_test.cpp csl/kernel_cache_test.cpp modules/engine/tuner_test.cpp modules/engine/tuning_cache_test.cpp
    modules/engine/workspace_test.cpp)
  target_compile_definitions(tuning_test PRIVATE DNNCUDA_RELEASED="${CMAKE_CURRENT_SOURCE_DIR}/released")

  add_executable(onnx_run modules/onnx/onnx_run.cpp)
  target_link_libraries(onnx_run PRIVATE dnncuda_onnx ${CMAKE_DL_LIBS})
  set(DNNCUDA_RANDOM_MODELS ${user_cache}/dnncuda/random-models CACHE PATH
      "The folder that tools/write_random_models.py wrote")
  foreach(type Float Half)
    set(arguments $<$<STREQUAL:${type},Half>:--fp16> ${DNNCUDA_RANDOM_MODELS})
    add_test(NAME Reference.RandomModels.${type} COMMAND onnx_run $<TARGET_FILE:dnncuda_reference_gpu> ${arguments}
             COMMAND_EXPAND_LISTS)
    add_test(NAME Gpu.RandomModels.${type} COMMAND onnx_run $<TARGET_FILE:dnncuda_gpu> ${arguments} COMMAND_EXPAND_LISTS)
    set_tests_properties(Gpu.RandomModels.${type} PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()
  dnncuda_add_test(onnx_test COUNTED OnnxCost LIBRARIES dnncuda_onnx dnncuda_reference dnncuda_protozero SOURCES
    modules/onnx/fold_test.cpp modules/onnx/model_test.cpp modules/onnx/program_test.cpp reference/backend.cpp
    support/instructions.cpp)

  add_executable(released_csl_program released/csl_program.cpp)
  target_link_libraries(released_csl_program PRIVATE dnncuda::csl)
  add_test(NAME Released.CslProgram COMMAND released_csl_program host)
  add_test(NAME Gpu.Released.CslProgram COMMAND released_csl_program)
  set_tests_properties(Gpu.Released.CslProgram PROPERTIES SKIP_RETURN_CODE 77)

  add_library(dnncuda_timing STATIC perf/timing.cu)
  target_link_libraries(dnncuda_timing PUBLIC dnncuda_csl_internal)
  add_executable(csl_bench perf/csl_bench.cpp)
  target_link_libraries(csl_bench PRIVATE dnncuda_timing)
  add_executable(node_bench perf/node_bench.cpp perf/node_cases.cpp)
  target_link_libraries(node_bench PRIVATE dnncuda_timing dnncuda_kernels)
endif()

if(NOT DNNCUDA_BUILD_PLUGIN OR NOT DNNCUDA_BUILD_SAMPLES)
  return()
endif()

# A copy of the plugin whose GPU side is the reference executor.
set(reference_dir ${PROJECT_BINARY_DIR}/reference)
add_custom_command(OUTPUT ${reference_dir}/libdnncuda.so DEPENDS dnncuda dnncuda_opencv dnncuda_reference_gpu
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:dnncuda_opencv> ${reference_dir}/libdnncuda_opencv.so
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:dnncuda_reference_gpu> ${reference_dir}/libdnncuda_gpu.so
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:dnncuda> ${reference_dir}/${plugin_soname}
  COMMAND ${CMAKE_COMMAND} -E create_symlink ${plugin_soname} ${reference_dir}/libdnncuda.so)
add_custom_target(reference_plugin ALL DEPENDS ${reference_dir}/libdnncuda.so)

file(GLOB networks CONFIGURE_DEPENDS networks/*.cpp)
add_library(dnncuda_net_support STATIC support/classifiers.cpp support/importers.cpp support/onnx_builder.cpp
  support/process.cpp ${networks})
set_source_files_properties(support/importers.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS DNNCUDA_OPENCV_DNN="$<TARGET_SONAME_FILE_NAME:${opencv_dnn_library}>")
target_link_libraries(dnncuda_net_support PUBLIC dnncuda_layers dnncuda_protozero dnncuda::plugin GTest::gtest)
target_compile_options(dnncuda_net_support PRIVATE -O0)
dnncuda_precompile(dnncuda_net_support <opencv2/dnn.hpp>)

if(NOT DNNCUDA_CORE_BUILD)
  dnncuda_add_test(architectures_test SOURCES layers/architectures_test.cpp
    LIBRARIES dnncuda_gpu_support dnncuda_kernels dnncuda_net_support dnncuda_import)
endif()

file(GLOB net_tests CONFIGURE_DEPENDS modules/dnn/*_test.cpp modules/vision/*_test.cpp)
dnncuda_add_test(net_test PREFIX Gpu. LIBRARIES dnncuda_net_support dnncuda_judge opencv_imgproc CUDA::cudart
  SOURCES ${net_tests})
set(DNNCUDA_TEST_DATA ${PROJECT_SOURCE_DIR}/../shared CACHE PATH "A folder with models/ and images/, if there is one")
dnncuda_add_test(model_test PREFIX Gpu. LIBRARIES dnncuda_net_support dnncuda_judge opencv_imgproc opencv_objdetect
  opencv_imgcodecs SOURCES models/trained_models_test.cpp)
target_compile_definitions(model_test PRIVATE DNNCUDA_TEST_DATA="${DNNCUDA_TEST_DATA}" DNNCUDA_WITH_IMGCODECS)

# The spy in it takes the place of some of CUDA's functions. Its tests fill the GPU and measure it, so they run alone.
file(GLOB fault_tests CONFIGURE_DEPENDS faults/*.cpp)
dnncuda_add_test(fault_test PREFIX Gpu. PROPERTIES RUN_SERIAL ON
  LIBRARIES dnncuda_net_support dnncuda_judge CUDA::cudart SOURCES ${fault_tests})
target_link_options(fault_test PRIVATE LINKER:--export-dynamic-symbol=cud*)

if(OpenCV_VERSION MATCHES "^5[.]0")
  set(has_two_engines ON)
endif()
set(on_reference ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${reference_dir})
foreach(program net_test model_test fault_test)
  gtest_discover_tests(${program} TEST_PREFIX Reference. NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
    PROPERTIES ${on_reference} ENVIRONMENT DNNCUDA_REQUIRE_GPU=1)
  if(has_two_engines)
    gtest_discover_tests(${program} TEST_PREFIX Reference.Classic. NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
      PROPERTIES ${on_reference} ENVIRONMENT OPENCV_FORCE_DNN_ENGINE=1)
  endif()
endforeach()

# These load ONNX as a program does. They run again through OpenCV's importer and capture, as other formats do.
set(of_both_importers "NetApi*:PublicApi.*:CallersMats.*:Choices.*:Networks.*:*Families.*")
gtest_discover_tests(net_test TEST_PREFIX Reference.Captured. TEST_FILTER ${of_both_importers} NO_PRETTY_VALUES
  DISCOVERY_TIMEOUT 60 PROPERTIES ${on_reference} ENVIRONMENT DNNCUDA_TEST_IMPORTER=opencv)

gtest_discover_tests(net_test TEST_PREFIX Cpu. TEST_FILTER "Vision*" NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
  PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES= ENVIRONMENT_MODIFICATION DNNCUDA_TEST_ON_CPU=set:1)

# Ubuntu's OpenCV keeps its calls to itself. This copy of OpenCV imitates that.
if(OpenCV_VERSION VERSION_LESS 5)
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  set(bound_dir ${PROJECT_BINARY_DIR}/bound-locally)
  add_custom_command(TARGET net_test POST_BUILD VERBATIM COMMAND ${CMAKE_COMMAND} -E make_directory ${bound_dir}
    COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/tools/bind_locally.py
            $<TARGET_FILE_DIR:${opencv_dnn_library}>/$<TARGET_SONAME_FILE_NAME:${opencv_dnn_library}> ${bound_dir})
  set(as_on_ubuntu ENVIRONMENT_MODIFICATION
      LD_LIBRARY_PATH=path_list_prepend:${reference_dir}:${bound_dir}:${OpenCV_INSTALL_PATH}/lib)
  foreach(program net_test model_test)
    gtest_discover_tests(${program} TEST_PREFIX Reference.BoundLocally. TEST_FILTER "ModelClasses*:*DetectionModel*"
      NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 PROPERTIES ${as_on_ubuntu})
  endforeach()
endif()

add_executable(onnx_conformance conformance/main.cpp conformance/node_test.cpp conformance/tensor_file.cpp)
target_link_libraries(onnx_conformance PRIVATE dnncuda_judge dnncuda_net_support)
target_compile_options(onnx_conformance PRIVATE -O0)
dnncuda_precompile(onnx_conformance <opencv2/dnn.hpp>)
set(DNNCUDA_NODE_TESTS ${user_cache}/dnncuda/node-tests CACHE PATH "The folder that tools/write_node_tests.py wrote")
# How many of those must run wholly on the GPU, through the reader and through capture.
set(least_read 1670)
set(least_captured 300)
if(OpenCV_VERSION VERSION_GREATER_EQUAL 5)
  set(least_captured 920)
elseif(OpenCV_VERSION VERSION_GREATER_EQUAL 4.13)
  set(least_captured 465)
elseif(OpenCV_VERSION VERSION_LESS 4.6)
  set(least_captured 140)
endif()
# The reference's results stay in the build folder, for tools/support_table.py.
function(add_conformance_tests place least_captured)
  set(cases ${CMAKE_CURRENT_SOURCE_DIR}/conformance)
  set(results ${PROJECT_BINARY_DIR}/test/${place})
  set(NodeTests --least ${least_read} ${DNNCUDA_NODE_TESTS} ${results}.read.csv)
  set(Cases --all ${cases}/cases)
  set(ReaderCases --all ${cases}/reader_cases)
  set(CapturedNodeTests --captured --least ${least_captured} ${DNNCUDA_NODE_TESTS} ${results}.captured.csv)
  set(CapturedCases --captured --all ${cases}/cases)
  if(OpenCV_VERSION VERSION_LESS 4.6)
    set(CapturedCases --captured --least 13 ${cases}/cases)  # Its own importer gets some of them wrong.
  endif()
  foreach(name NodeTests Cases ReaderCases CapturedNodeTests CapturedCases)
    add_test(NAME ${place}.Conformance.${name} COMMAND onnx_conformance ${${name}})
    set_tests_properties(${place}.Conformance.${name} PROPERTIES SKIP_RETURN_CODE 77 ${ARGN})
  endforeach()
endfunction()
add_conformance_tests(Gpu ${least_captured})
add_conformance_tests(Reference ${least_captured} ${on_reference})
if(has_two_engines)
  add_conformance_tests(Reference.Classic 525 ${on_reference} ENVIRONMENT OPENCV_FORCE_DNN_ENGINE=1)
endif()

add_library(ordinary_objects OBJECT programs/ordinary_program.cpp)
target_link_libraries(ordinary_objects PUBLIC opencv_dnn ${opencv_cxx_runtime})
add_executable(ordinary_program)
target_link_libraries(ordinary_program PRIVATE ordinary_objects)
add_executable(ordinary_program_linked)
target_link_libraries(ordinary_program_linked PRIVATE ordinary_objects opencv_dnn dnncuda::plugin)

# As a module that is loaded late, as Python loads cv2.
add_library(ordinary_module MODULE)
target_link_libraries(ordinary_module PRIVATE ordinary_objects)
add_executable(module_host programs/module_host.cpp)
target_link_libraries(module_host PRIVATE ${CMAKE_DL_LIBS})
target_link_options(module_host PRIVATE LINKER:--as-needed)

add_executable(device_count_program programs/device_count_program.cpp)
target_link_libraries(device_count_program PRIVATE opencv_dnn ${opencv_cxx_runtime})
add_library(fake_opencv_cuda MODULE programs/fake_opencv_cuda.cpp)
target_link_libraries(fake_opencv_cuda PRIVATE opencv_dnn)
add_library(other_opencv MODULE programs/other_opencv.cpp)
set_target_properties(other_opencv PROPERTIES OUTPUT_NAME opencv_core_other LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/other)

add_library(fake_machine MODULE programs/fake_machine.cpp)
target_include_directories(fake_machine SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(fake_machine PRIVATE DNNCUDA_OPENCV_MINOR=${OpenCV_VERSION_MINOR})

file(GLOB program_tests CONFIGURE_DEPENDS programs/*_test.cpp released/*_test.cpp samples/*_test.cpp)
dnncuda_add_test(program_test LIBRARIES dnncuda_net_support $<TARGET_NAME_IF_EXISTS:opencv_videoio>
  SOURCES ${program_tests})
set(DNNCUDA_PHOTOS ${DNNCUDA_TEST_DATA}/images CACHE PATH "A folder with cat.jpg and eagle.jpg, if there is one")
target_compile_definitions(program_test PRIVATE DNNCUDA_PHOTOS="${DNNCUDA_PHOTOS}"
  DNNCUDA_TEST_PHOTOS="${CMAKE_CURRENT_SOURCE_DIR}/samples/photos" DNNCUDA_OPENCV_LIBRARY="$<TARGET_FILE:opencv_dnn>")
target_include_directories(program_test SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})

add_executable(released_plugin_program released/plugin_program.cpp)
target_link_libraries(released_plugin_program PRIVATE dnncuda::plugin)
target_compile_definitions(program_test PRIVATE DNNCUDA_RELEASED="${CMAKE_CURRENT_SOURCE_DIR}/released")
if(TARGET dnncuda_csl)
  target_compile_definitions(program_test PRIVATE DNNCUDA_CSL_LIBRARY="$<TARGET_SONAME_FILE:dnncuda_csl>")
endif()

add_executable(net_bench perf/net_bench.cpp perf/changing_sizes.cpp)
target_link_libraries(net_bench PRIVATE dnncuda_judge dnncuda_net_support CUDA::cudart)

if(TARGET dnncuda_photo)
  add_executable(frame_bench perf/frame_bench.cpp)
  target_link_libraries(frame_bench PRIVATE dnncuda_judge dnncuda_photo CUDA::cudart)
endif()
