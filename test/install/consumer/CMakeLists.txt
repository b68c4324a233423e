# A user's project. It lists OpenCV first, which must not keep the plugin from taking over.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

find_package(OpenCV REQUIRED)
if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(dnncuda GIT_REPOSITORY ${GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(dnncuda)
else()
  find_package(dnncuda REQUIRED)
endif()

add_executable(app app.cpp)
target_link_libraries(app PRIVATE opencv_imgcodecs opencv_dnn opencv_core dnncuda::plugin)

if(TARGET dnncuda::csl)
  add_executable(train train.cpp)
  target_link_libraries(train PRIVATE dnncuda::csl)
endif()
