if(TARGET dnncuda::csl)
  add_executable(csl_train csl_train/main.cpp)
  target_link_libraries(csl_train PRIVATE dnncuda::csl)
endif()
if(NOT DNNCUDA_BUILD_PLUGIN)
  return()
endif()

add_executable(classify classify/files.cpp classify/main.cpp classify/options.cpp)
target_link_libraries(classify PRIVATE dnncuda::plugin opencv_imgcodecs opencv_imgproc)

find_path(NLOHMANN_JSON_INCLUDE_DIR nlohmann/json.hpp PATHS ${CUDNN_FRONTEND_INCLUDE_DIR}/cudnn_frontend/thirdparty
          REQUIRED DOC "The system's nlohmann/json, or else the one that cudnn-frontend brings")

# The check plans a Net itself, and so has its own copy of the importer.
add_library(dnncuda_judge STATIC check/declared_shapes.cpp check/judge.cpp)
target_link_libraries(dnncuda_judge PUBLIC dnncuda_import dnncuda::plugin)
target_sources(dnncuda_judge INTERFACE $<TARGET_OBJECTS:dnncuda_import>)
add_executable(dnncuda-check check/main.cpp check/report.cpp)
target_link_libraries(dnncuda-check PRIVATE dnncuda_judge)
target_include_directories(dnncuda-check SYSTEM PRIVATE ${NLOHMANN_JSON_INCLUDE_DIR})
install(TARGETS dnncuda-check)
