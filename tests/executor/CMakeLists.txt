# The executor: the GPU back end's own sources, compiled for the CPU.
set(fetched ${PROJECT_SOURCE_DIR}/build/boost/usr)  # by scripts/fetch_boost.sh
find_path(BOOST_CONTEXT_INCLUDE boost/context/detail/fcontext.hpp PATHS ${fetched}/include)
find_library(BOOST_CONTEXT_LIBRARY boost_context PATHS ${fetched}/lib/${CMAKE_LIBRARY_ARCHITECTURE})
if(NOT BOOST_CONTEXT_INCLUDE OR NOT BOOST_CONTEXT_LIBRARY)
  message(STATUS "Skipping the executor, as Boost.Context is missing")
  return()
endif()

set(kernels ${TILEOPS_KERNEL_SOURCES} ${test_kernels})
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)

function(add_executor name)
  add_library(${name} MODULE ${kernels} ${TILEOPS_STRATEGY_SOURCES} fibers.cpp plug.cpp)
  target_include_directories(${name} PRIVATE ..)
  target_include_directories(${name} SYSTEM PRIVATE ${BOOST_CONTEXT_INCLUDE})
  target_compile_definitions(${name} PRIVATE
    TILEOPS_VENDOR_HEADER="executor/vendor.h" TILEOPS_RUNTIME_HEADER="executor/runtime.h")
  # GPU code reuses shared memory under several types.
  target_compile_options(${name} PRIVATE -Og -fno-strict-aliasing -ffp-contract=off ${ARGN})
  target_link_options(${name} PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE tileops_common ${binding} ${BOOST_CONTEXT_LIBRARY})
  target_include_directories(${name} SYSTEM PRIVATE "${MACHINE_FIRST_LIBTORCH}/include")
endfunction()

add_executor(executor)

# Python is not built with AddressSanitizer, so the test preloads its runtime.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so
                OUTPUT_VARIABLE asan OUTPUT_STRIP_TRAILING_WHITESPACE)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND IS_ABSOLUTE "${asan}")
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -g1)
  add_executor(executor_sanitized ${sanitizers})
  # The CPU's kernels come along. Flattening their loops would triple the build time.
  add_library(cpu_sanitized OBJECT ${cpu_sources} plug_cpu.cpp)
  target_compile_options(cpu_sanitized PRIVATE -Og -fno-inline ${sanitizers} ${cpu_options})
  target_link_libraries(cpu_sanitized PRIVATE tileops_common)
  target_include_directories(cpu_sanitized SYSTEM PRIVATE "${MACHINE_FIRST_LIBTORCH}/include")
  target_link_libraries(executor_sanitized PRIVATE cpu_sanitized)
  file(CONFIGURE OUTPUT asan_runtime.txt CONTENT "${asan}")
endif()
