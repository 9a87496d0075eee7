# What only the tests load. None of it is installed.
file(GLOB test_kernels CONFIGURE_DEPENDS kernels/*.cu)

if(TILEOPS_GPU_LANGUAGE)
  add_library(test_kernels MODULE ${test_kernels})
  set_source_files_properties(${test_kernels} PROPERTIES LANGUAGE ${TILEOPS_GPU_LANGUAGE})
  target_link_libraries(test_kernels PRIVATE tileops_common)
  tileops_configure_gpu(test_kernels test_kernels)
endif()

if(TILEOPS_EXECUTOR)
  add_subdirectory(executor)
endif()
