tileops_choose_architectures(PYTORCH_ROCM_ARCH "${MACHINE_GPUS}" "gfx90a gfx942 gfx1100")
set(CMAKE_HIP_ARCHITECTURES ${TILEOPS_ARCHITECTURES})

# A PyTorch that runs on a ROCm from pip needs kernels for that one, and not for the system's.
if(MACHINE_PIP_ROCM_RUNTIME AND NOT DEFINED ENV{ROCM_PATH} AND NOT DEFINED ENV{ROCM_HOME})
  if(NOT MACHINE_PIP_ROCM_TOOLKIT)
    message(FATAL_ERROR "ROCm was installed through pip, without the files that a build needs. Run "
      "`pip install rocm[devel]` with the index that gave you PyTorch, and then `rocm-sdk init`.")
  endif()
  set(ENV{ROCM_PATH} "${MACHINE_PIP_ROCM_TOOLKIT}")
  set(CMAKE_HIP_COMPILER_ROCM_ROOT "${MACHINE_PIP_ROCM_TOOLKIT}")
  message(STATUS "torch_tileops ROCm: ${MACHINE_PIP_ROCM_TOOLKIT}")
endif()

find_program(TILEOPS_ROCM_CLANG clang++ NO_DEFAULT_PATH
             PATHS ENV ROCM_PATH ENV ROCM_HOME /opt/rocm PATH_SUFFIXES llvm/bin lib/llvm/bin)
if(TILEOPS_ROCM_CLANG AND NOT CMAKE_HIP_COMPILER AND NOT DEFINED ENV{HIPCXX})
  set(CMAKE_HIP_COMPILER ${TILEOPS_ROCM_CLANG})
endif()
set(TILEOPS_GPU_LANGUAGE HIP)
enable_language(HIP)
# CMake would go on with a compiler that it failed to identify, and drop -O3 in silence.
if(NOT CMAKE_HIP_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "The HIP compiler must be Clang, but CMake cannot identify "
                      "${CMAKE_HIP_COMPILER}. Set ROCM_PATH, or TILEOPS_GPU=none for the CPU only.")
endif()

function(tileops_configure_gpu kernels)
  # vendor/hip.h asks for a hardware float add only where that works on any memory.
  target_compile_options(${kernels} PRIVATE "$<$<COMPILE_LANGUAGE:HIP>:-munsafe-fp-atomics>")
  # Beyond 300 reads of a parameter, LLVM would copy all of it to each thread's scratch memory.
  target_compile_options(${kernels} PRIVATE
    "$<$<COMPILE_LANGUAGE:HIP>:SHELL:-mllvm -instcombine-max-copied-from-constant-users=4000>")
  # So would a lambda that is left as a call. hipcc inlines everything too.
  target_compile_options(${kernels} PRIVATE
    "$<$<COMPILE_LANGUAGE:HIP>:SHELL:-mllvm -amdgpu-early-inline-all -mllvm -amdgpu-function-calls=false>")
endfunction()
