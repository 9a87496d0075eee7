tileops_choose_architectures(TORCH_CUDA_ARCH_LIST "${MACHINE_GPUS}" "7.5 8.0 9.0+PTX")

# From PyTorch's spelling ("8.6", "9.0a", "9.0+PTX", "Hopper") to CMake's.
set(named_Turing 7.5)
set(named_Ampere 8.0 8.6)
set(named_Ada 8.9)
set(named_Hopper 9.0)
set(named_Blackwell 10.0 12.0)
set(CMAKE_CUDA_ARCHITECTURES "")
foreach(entry IN LISTS TILEOPS_ARCHITECTURES)
  set(numbers ${entry})
  if(DEFINED named_${entry})
    list(TRANSFORM named_${entry} APPEND +PTX OUTPUT_VARIABLE numbers)
  endif()
  foreach(number IN LISTS numbers)
    if(NOT number MATCHES "^([0-9]+)\\.([0-9][af]?)(\\+PTX)?$")
      message(FATAL_ERROR "TORCH_CUDA_ARCH_LIST takes entries like 8.6 or 9.0+PTX, but has '${entry}'.")
    elseif(number VERSION_LESS 7.5)
      message(WARNING "Leaving out CUDA architecture ${number}: torch_tileops needs 7.5 or newer.")
    elseif(CMAKE_MATCH_3)
      list(APPEND CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
    else()
      list(APPEND CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2}-real)
    endif()
  endforeach()
endforeach()
if(NOT CMAKE_CUDA_ARCHITECTURES)
  message(FATAL_ERROR "No CUDA architecture of 7.5 or newer in '${TILEOPS_ARCHITECTURES}'. "
                      "Set TORCH_CUDA_ARCH_LIST, or TILEOPS_GPU=none for a CPU-only build.")
endif()

if(TILEOPS_NVCC AND NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${TILEOPS_NVCC})
endif()
set(TILEOPS_GPU_LANGUAGE CUDA)
enable_language(CUDA)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)  # so that the toolkit's version need not be PyTorch's
# A driver runs every toolkit of its own major version.
string(REGEX MATCH "^[0-9]+" driver "${MACHINE_DRIVER}")
string(REGEX MATCH "^[0-9]+" toolkit "${CMAKE_CUDA_COMPILER_VERSION}")
if(TILEOPS_GPU STREQUAL "auto" AND MACHINE_GPUS AND toolkit GREATER driver)
  message(FATAL_ERROR "nvcc is version ${CMAKE_CUDA_COMPILER_VERSION}, but this machine's driver runs CUDA "
    "${MACHINE_DRIVER} at most. Update the driver, or set CUDA_HOME to a CUDA ${driver} toolkit and "
    "delete ${PROJECT_BINARY_DIR}. To build for another machine, set TILEOPS_GPU=cuda.")
endif()
# nvcc's -O is for the host code alone, which here only launches kernels.
string(REPLACE -O3 -O1 CMAKE_CUDA_FLAGS_RELEASE "${CMAKE_CUDA_FLAGS_RELEASE}")

function(tileops_configure_gpu kernels)
  target_compile_options(${kernels} PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xfatbin=-compress-all>")
endfunction()
