cmake_minimum_required(VERSION 3.25)
file(STRINGS torch_tileops/__init__.py version REGEX "^__version__")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(TileOps VERSION ${version} LANGUAGES CXX)

set(TILEOPS_OLDEST_TORCH 2.11)
set(TILEOPS_GPU "auto" CACHE STRING "The GPU back end: auto, cuda, hip or none")
set(TILEOPS_PYTHON "python3" CACHE STRING "A Python that has the PyTorch to build against")
set(TILEOPS_LIBTORCH "" CACHE STRING "LibTorch folders to build against instead, with no Python")
option(TILEOPS_WERROR "Treat compiler warnings as errors" OFF)
option(TILEOPS_TESTS "Also build what only the tests need" OFF)
option(TILEOPS_EXECUTOR "With TILEOPS_TESTS, build the GPU kernels for the CPU too" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
foreach(language CXX CUDA HIP)
  set(CMAKE_${language}_STANDARD 17)
  set(CMAKE_${language}_VISIBILITY_PRESET hidden)
endforeach()

include(cmake/Bindings.cmake)
include(cmake/Machine.cmake)
include(cmake/Gpu.cmake)
include(cmake/Units.cmake)

# What every layer is compiled with. Only the ops see PyTorch. With relative paths in error
# messages, a compiler cache serves every copy of the sources.
add_library(tileops_common INTERFACE)
target_include_directories(tileops_common INTERFACE csrc csrc/include)
target_compile_options(tileops_common INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=>"
  "$<$<COMPILE_LANGUAGE:CXX,HIP>:-Wall;-Wextra;-Wno-missing-field-initializers>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX,HIP>,$<BOOL:${TILEOPS_WERROR}>>:-Werror>"
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${TILEOPS_WERROR}>>:--Werror=all-warnings>")

tileops_make_units(cpu_sources csrc/cpu .cpp scatter)
add_library(tileops_cpu OBJECT ${cpu_sources})
target_link_libraries(tileops_cpu PRIVATE tileops_common)
# The first changes no result, and lets loops that choose between floats vectorise. The second keeps
# a processor that can fuse a multiplication with an addition from rounding differently.
set(cpu_options -fno-trapping-math -ffp-contract=off)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # A short loop that straddles two cache lines can take a fifth longer.
  list(APPEND cpu_options -mcx16 -falign-loops=64)
endif()
target_compile_options(tileops_cpu PRIVATE ${cpu_options})

add_library(tileops_kernels SHARED csrc/kernels.cpp)
target_link_libraries(tileops_kernels PRIVATE tileops_common tileops_cpu)
target_link_options(tileops_kernels PRIVATE
  LINKER:--no-undefined "LINKER:--version-script=${PROJECT_SOURCE_DIR}/csrc/kernels.map")

tileops_make_units(TILEOPS_KERNEL_SOURCES csrc/gpu .cu "scatter/(table|integer|partition|finish)" "scatter/(owner|grouped/messages)" scatter)
tileops_make_units(TILEOPS_STRATEGY_SOURCES csrc/gpu .cpp)
if(TILEOPS_GPU_LANGUAGE)
  add_library(tileops_gpu OBJECT ${TILEOPS_KERNEL_SOURCES} ${TILEOPS_STRATEGY_SOURCES})
  set_source_files_properties(${TILEOPS_KERNEL_SOURCES} PROPERTIES LANGUAGE ${TILEOPS_GPU_LANGUAGE})
  target_link_libraries(tileops_gpu PRIVATE tileops_common)
  target_link_libraries(tileops_kernels PRIVATE tileops_gpu)
  target_compile_definitions(tileops_kernels PRIVATE TILEOPS_WITH_${TILEOPS_GPU_LANGUAGE})
  tileops_configure_gpu(tileops_gpu)
endif()

set(bindings "")
foreach(root IN LISTS MACHINE_LIBTORCH)
  tileops_read_release(release "${root}")
  if(NOT release VERSION_GREATER_EQUAL TILEOPS_OLDEST_TORCH)
    message(FATAL_ERROR "torch_tileops needs PyTorch ${TILEOPS_OLDEST_TORCH} or newer, but ${root} "
                        "holds '${release}'. Upgrade it first.")
  endif()
  message(STATUS "torch_tileops binding: PyTorch ${release}")
  tileops_add_binding(binding-${release} "${root}" "${PROJECT_SOURCE_DIR}/csrc")
  target_link_libraries(binding-${release} PRIVATE tileops_common tileops_kernels)
  set_target_properties(binding-${release} PROPERTIES INSTALL_RPATH $ORIGIN)
  list(APPEND bindings binding-${release})
endforeach()

include(cmake/Install.cmake)

if(TILEOPS_TESTS)
  add_subdirectory(tests)
endif()
