# Sets MACHINE_LIBTORCH to the LibTorch folders to build bindings for, which may be none. Unless
# TILEOPS_LIBTORCH names them, it asks Python, and sets MACHINE_<fact> for describe_machine.py's facts.
if(TILEOPS_LIBTORCH)
  set(MACHINE_LIBTORCH "${TILEOPS_LIBTORCH}")
else()
  execute_process(COMMAND "${TILEOPS_PYTHON}" "${CMAKE_CURRENT_LIST_DIR}/describe_machine.py"
                  OUTPUT_VARIABLE facts RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "Could not run ${TILEOPS_PYTHON}. Set TILEOPS_PYTHON or TILEOPS_LIBTORCH.")
  endif()
  foreach(fact LIBTORCH GPUS DRIVER PIP_ROCM_RUNTIME PIP_ROCM_TOOLKIT)
    string(JSON MACHINE_${fact} GET "${facts}" ${fact})
  endforeach()
endif()

# What the first of them computes on: cuda, hip or none. pip installs a CUDA build by default.
set(MACHINE_TORCH_GPU cuda)
if(MACHINE_LIBTORCH)
  list(GET MACHINE_LIBTORCH 0 MACHINE_FIRST_LIBTORCH)
  if(EXISTS "${MACHINE_FIRST_LIBTORCH}/lib/libtorch_hip.so")
    set(MACHINE_TORCH_GPU hip)
  elseif(NOT EXISTS "${MACHINE_FIRST_LIBTORCH}/lib/libtorch_cuda.so")
    set(MACHINE_TORCH_GPU none)
  endif()
endif()
