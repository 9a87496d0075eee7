# The test-only executor: the GPU back end's own sources, compiled for the CPU. Never installed.
find_path(BOOST_CONTEXT_INCLUDE boost/context/detail/fcontext.hpp HINTS ${TILEOPS_BOOST}/include)
find_library(BOOST_CONTEXT_LIBRARY boost_context HINTS ${TILEOPS_BOOST}/lib)
if(NOT BOOST_CONTEXT_INCLUDE OR NOT BOOST_CONTEXT_LIBRARY)
  message(STATUS "No Boost.Context, so no executor: GPU kernels will be tested only on a GPU")
  return()
endif()

set_source_files_properties(${TILEOPS_KERNEL_SOURCES} PROPERTIES LANGUAGE CXX)

function(add_executor name)
  add_library(${name} MODULE ${TILEOPS_KERNEL_SOURCES} ../csrc/gpu/strategy.cpp
                             executor/fibers.cpp executor/plug.cpp)
  target_include_directories(${name} PRIVATE .)
  target_include_directories(${name} SYSTEM PRIVATE ${BOOST_CONTEXT_INCLUDE})
  target_compile_definitions(${name} PRIVATE
    TILEOPS_VENDOR_HEADER="executor/vendor.h" TILEOPS_RUNTIME_HEADER="executor/runtime.h")
  # GPU code reuses shared memory under several types.
  target_compile_options(${name} PRIVATE -O1 -fno-strict-aliasing ${ARGN})
  target_link_options(${name} PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE tileops_common torch_tileops PyTorch ${BOOST_CONTEXT_LIBRARY})
endfunction()

add_executor(executor)
