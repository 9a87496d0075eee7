# The libraries, their headers, the binding's source and the package for find_package(TileOps).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS tileops_kernels ${bindings} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY csrc/include DESTINATION .)
# For a PyTorch release that has no binding here.
install(DIRECTORY csrc/core csrc/ops DESTINATION share/torch_tileops/binding)

file(CONFIGURE OUTPUT build_info.json CONTENT [[
{"gpu": "@TILEOPS_GPU_NAME@", "architectures": "@TILEOPS_ARCHITECTURES@"}
]])

set(package_folder share/cmake/TileOps)
configure_package_config_file(cmake/TileOpsConfig.cmake.in TileOpsConfig.cmake
  INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(TileOpsConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_BINARY_DIR}/build_info.json DESTINATION share/torch_tileops)
install(FILES cmake/Bindings.cmake ${CMAKE_BINARY_DIR}/TileOpsConfig.cmake
  ${CMAKE_BINARY_DIR}/TileOpsConfigVersion.cmake DESTINATION ${package_folder})
