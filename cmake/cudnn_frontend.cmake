# The header-only cudnn-frontend comes in NVIDIA's wheel, unless CUDNN_FRONTEND_INCLUDE_DIR names a copy.
set(frontend_dir ${PROJECT_BINARY_DIR}/cudnn-frontend)
if(NOT CUDNN_FRONTEND_INCLUDE_DIR)
  if(NOT EXISTS ${frontend_dir}/include/cudnn_frontend.h)
    find_package(Python3 REQUIRED COMPONENTS Interpreter)
    message(STATUS "dnncuda: downloading cudnn-frontend")
    execute_process(COMMAND ${Python3_EXECUTABLE} -m pip download --quiet --no-deps --only-binary=:all:
                            --python-version 3.12 --dest ${frontend_dir} nvidia-cudnn-frontend==1.18.0
                    RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "pip could not download nvidia-cudnn-frontend. Set CUDNN_FRONTEND_INCLUDE_DIR to its headers.")
    endif()
    file(GLOB wheel ${frontend_dir}/*.whl)
    file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${frontend_dir} PATTERNS include/*)
  endif()
  set(CUDNN_FRONTEND_INCLUDE_DIR ${frontend_dir}/include)
  set(CUDNN_FRONTEND_INCLUDE_DIR ${CUDNN_FRONTEND_INCLUDE_DIR} PARENT_SCOPE)
endif()
