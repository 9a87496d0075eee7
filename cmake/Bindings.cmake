# A binding is csrc/ops, compiled for one PyTorch release. The build and the installed package share
# this file.
#
# PyTorch's own CMake package is not used: it insists on the CUDA toolkit that PyTorch was built
# with, while a binding needs only the device-neutral libraries.

# Sets `variable` to the release of the PyTorch or LibTorch in `root`, or to "" if there is none.
# It must agree with `release` in torch_tileops/_binding.py.
function(tileops_read_release variable root)
  set(version "")
  if(EXISTS "${root}/version.py")
    file(STRINGS "${root}/version.py" version REGEX "^__version__")
  elseif(EXISTS "${root}/build-version")
    file(STRINGS "${root}/build-version" version)
  elseif(EXISTS "${root}/share/cmake/Torch/TorchConfigVersion.cmake")
    file(STRINGS "${root}/share/cmake/Torch/TorchConfigVersion.cmake" version
         REGEX "set\\(PACKAGE_VERSION \"")
  endif()
  string(REGEX MATCH "[0-9][0-9A-Za-z.+_-]+" version "${version}")
  string(REGEX REPLACE "^([0-9.]+)\\+.*" "\\1" release "${version}")
  set(${variable} "${release}" PARENT_SCOPE)
endfunction()

function(tileops_use_libtorch target scope root)
  target_include_directories(${target} SYSTEM ${scope} "${root}/include")
  target_compile_features(${target} ${scope} cxx_std_20)
  target_link_libraries(${target} ${scope} "${root}/lib/libtorch_cpu.so" "${root}/lib/libc10.so")
endfunction()

# `sources` holds ops/ and core/. The caller links the kernels and the public headers.
function(tileops_add_binding target root sources)
  tileops_read_release(release "${root}")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS "${sources}/ops/*.cpp")
  add_library(${target} SHARED ${files})
  # The compile time goes to PyTorch's headers, so the files are compiled as one unit.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
    OUTPUT_NAME torch_tileops-${release} CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${target} PRIVATE "${sources}")
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
  target_link_options(${target} PRIVATE -pthread LINKER:--no-undefined LINKER:--exclude-libs,ALL)
  tileops_use_libtorch(${target} PRIVATE "${root}")
endfunction()
