# What only the tests load. None of it is installed.
add_library(PyTorch INTERFACE)
tileops_use_libtorch(PyTorch INTERFACE "${MACHINE_FIRST_LIBTORCH}")
list(GET bindings 0 binding)

tileops_make_units(test_kernels kernels .cu)

if(TILEOPS_GPU_LANGUAGE)
  add_library(test_kernels MODULE ${test_kernels})
  set_source_files_properties(${test_kernels} PROPERTIES LANGUAGE ${TILEOPS_GPU_LANGUAGE})
  target_link_libraries(test_kernels PRIVATE tileops_common)
  tileops_configure_gpu(test_kernels)
endif()

add_library(test_allocator MODULE allocator.cpp)
target_link_libraries(test_allocator PRIVATE tileops_common PyTorch)

# The programs that packaging/test_libtorch.py builds, here only so that clang-tidy knows their flags.
add_library(libtorch_programs OBJECT EXCLUDE_FROM_ALL
  libtorch/every_op.cpp ../examples/libtorch/fit_centres.cpp)
target_link_libraries(libtorch_programs PRIVATE tileops_common PyTorch)
# Likewise what benchmarks/fit.py builds.
add_library(cost_model OBJECT EXCLUDE_FROM_ALL ../benchmarks/cost_model.cpp)
target_link_libraries(cost_model PRIVATE tileops_common)

if(TILEOPS_EXECUTOR)
  add_subdirectory(executor)
endif()
