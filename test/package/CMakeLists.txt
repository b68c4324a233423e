# A user's project. It lists OpenCV first, which must not keep the plugin from taking over.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

find_package(dnncuda REQUIRED)
add_executable(app ../programs/ordinary_program.cpp)
target_link_libraries(app PRIVATE opencv_dnn opencv_core dnncuda::plugin)

add_executable(train ../../samples/csl_train/main.cpp)
target_link_libraries(train PRIVATE dnncuda::csl)
