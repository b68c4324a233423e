# find_package(dnncuda), from the build folder or from an installation.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/dnncuda)
install(TARGETS dnncuda_csl EXPORT dnncuda-targets)
install(DIRECTORY csl/include/ TYPE INCLUDE)
if(DNNCUDA_BUILD_PLUGIN)
  install(TARGETS dnncuda EXPORT dnncuda-targets)
  install(TARGETS dnncuda_gpu LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(DIRECTORY modules/dnn/include/ TYPE INCLUDE)
endif()
install(EXPORT dnncuda-targets NAMESPACE dnncuda:: DESTINATION ${package_dir})
export(EXPORT dnncuda-targets NAMESPACE dnncuda:: FILE ${PROJECT_BINARY_DIR}/dnncuda-targets.cmake)

configure_file(cmake/dnncuda-config.cmake.in dnncuda-config.cmake @ONLY)
write_basic_package_version_file(dnncuda-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/dnncuda-config.cmake ${PROJECT_BINARY_DIR}/dnncuda-config-version.cmake
        DESTINATION ${package_dir})

# For cmake/reuse_core.cmake.
set(core_targets dnncuda_layers dnncuda_engine)
if(DNNCUDA_BUILD_TESTS)
  list(APPEND core_targets dnncuda_reference_gpu)
endif()
export(TARGETS ${core_targets} FILE ${PROJECT_BINARY_DIR}/core-targets.cmake)
