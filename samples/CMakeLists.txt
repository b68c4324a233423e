if(TARGET dnncuda::csl)
  add_executable(csl_train csl_train/main.cpp)
  target_link_libraries(csl_train PRIVATE dnncuda::csl)
endif()
if(NOT DNNCUDA_BUILD_PLUGIN)
  return()
endif()

add_executable(classify classify/files.cpp classify/main.cpp classify/options.cpp)
target_link_libraries(classify PRIVATE dnncuda::plugin opencv_imgcodecs opencv_imgproc)

find_package(nlohmann_json 3.10 QUIET)
if(NOT nlohmann_json_FOUND)
  message(FATAL_ERROR "dnncuda-check needs nlohmann/json (Debian: nlohmann-json3-dev). ./run test installs it.")
endif()

# The check plans a Net itself, and so has its own copy of the importer.
add_library(dnncuda_judge STATIC check/judge.cpp)
target_link_libraries(dnncuda_judge PUBLIC dnncuda_import dnncuda::plugin)
target_sources(dnncuda_judge INTERFACE $<TARGET_OBJECTS:dnncuda_import>)
add_executable(dnncuda-check check/main.cpp check/report.cpp)
target_link_libraries(dnncuda-check PRIVATE dnncuda_judge nlohmann_json::nlohmann_json)
install(TARGETS dnncuda-check)
