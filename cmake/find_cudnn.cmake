# Defines dnncuda::cudnn if cuDNN 9 is found. The package's users run this too. `cudnn_fallback` lists last resorts.

set(cudnn_hints ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_DIR})
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${cudnn_hints} PATHS ${cudnn_fallback} PATH_SUFFIXES include)
find_library(CUDNN_LIBRARY NAMES libcudnn.so.9 cudnn HINTS ${cudnn_hints} PATHS ${cudnn_fallback} PATH_SUFFIXES lib)
if(CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY AND NOT TARGET dnncuda::cudnn)
  add_library(dnncuda::cudnn INTERFACE IMPORTED)
  target_include_directories(dnncuda::cudnn INTERFACE ${CUDNN_INCLUDE_DIR})
  target_link_libraries(dnncuda::cudnn INTERFACE ${CUDNN_LIBRARY})
endif()
