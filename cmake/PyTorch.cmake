# Defines the target PyTorch, and PYTORCH_VERSION, PYTORCH_IS_ROCM and PYTORCH_VISIBLE_GPUS.
#
# PyTorch's own CMake package is not used: it insists on the CUDA toolkit that PyTorch was built
# with, while the ops need only the device-neutral libraries.
execute_process(
  COMMAND "${TILEOPS_PYTHON}" "${CMAKE_CURRENT_LIST_DIR}/describe_torch.py"
  OUTPUT_VARIABLE pytorch RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "${TILEOPS_PYTHON} cannot import torch. Install PyTorch 2.11 or newer first, "
                      "and pass --no-build-isolation to pip.")
endif()
foreach(key ROOT VERSION IS_ROCM CXX11_ABI VISIBLE_GPUS)
  string(JSON PYTORCH_${key} GET "${pytorch}" ${key})
endforeach()
if(PYTORCH_VERSION VERSION_LESS 2.11)
  message(FATAL_ERROR "torch_tileops needs PyTorch 2.11 or newer, but found ${PYTORCH_VERSION}.")
endif()

# Where PyTorch's pool is OpenMP, at::parallel_for is a header that runs serially without it.
find_package(OpenMP REQUIRED COMPONENTS CXX)

add_library(PyTorch INTERFACE)
target_include_directories(PyTorch SYSTEM INTERFACE "${PYTORCH_ROOT}/include")
# The version is a definition so that another PyTorch rebuilds, whatever its files' dates.
target_compile_definitions(PyTorch INTERFACE
  _GLIBCXX_USE_CXX11_ABI=${PYTORCH_CXX11_ABI} TILEOPS_PYTORCH_VERSION="${PYTORCH_VERSION}")
target_link_libraries(PyTorch INTERFACE
  "${PYTORCH_ROOT}/lib/libtorch_cpu.so" "${PYTORCH_ROOT}/lib/libc10.so" OpenMP::OpenMP_CXX)
