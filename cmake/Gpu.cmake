# Chooses the GPU back end. Sets TILEOPS_GPU_NAME and, unless that is "none", TILEOPS_GPU_LANGUAGE
# and TILEOPS_ARCHITECTURES, and defines tileops_configure_gpu(kernels).
find_program(TILEOPS_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATH_SUFFIXES bin
             PATHS /usr/local/cuda)

set(TILEOPS_GPU_NAME ${TILEOPS_GPU})
if(TILEOPS_GPU STREQUAL "auto")
  if(MACHINE_TORCH_GPU STREQUAL "hip")
    set(TILEOPS_GPU_NAME hip)
  elseif(TILEOPS_NVCC OR CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
    set(TILEOPS_GPU_NAME cuda)
  elseif(MACHINE_GPUS AND MACHINE_TORCH_GPU STREQUAL "cuda")
    message(FATAL_ERROR "This machine has an NVIDIA GPU, but nvcc was not found, so torch_tileops "
      "could not use the GPU. Install a CUDA toolkit of version ${MACHINE_DRIVER} or older, and put "
      "its nvcc on PATH or set CUDA_HOME. Or set TILEOPS_GPU=none to build for the CPU only.")
  else()
    set(TILEOPS_GPU_NAME none)
  endif()
endif()

# Sets TILEOPS_ARCHITECTURES to what the environment names, or the visible GPUs, or `fallback`.
function(tileops_choose_architectures variable visible fallback)
  foreach(choice "$ENV{${variable}}" "${visible}" "${fallback}")
    if(choice)
      string(REGEX MATCHALL "[^ ;,]+" architectures "${choice}")
      set(TILEOPS_ARCHITECTURES "${architectures}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

if(TILEOPS_GPU_NAME STREQUAL "cuda")
  include(${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake)
elseif(TILEOPS_GPU_NAME STREQUAL "hip")
  include(${CMAKE_CURRENT_LIST_DIR}/Hip.cmake)
elseif(NOT TILEOPS_GPU_NAME STREQUAL "none")
  message(FATAL_ERROR "TILEOPS_GPU must be auto, cuda, hip or none, but is '${TILEOPS_GPU}'.")
endif()
message(STATUS "torch_tileops GPU back end: ${TILEOPS_GPU_NAME} ${TILEOPS_ARCHITECTURES}")
