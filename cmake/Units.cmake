# Compiles several source files as one unit, so that their headers are read once: nvcc spends longer
# on those than on most files' kernels. CMake's UNITY_BUILD does not do this for HIP, nor for CUDA
# before 3.31. The files of a unit share their anonymous namespace, so their names must differ.
#
# Sets `units` to new files that include those below `folder` whose names end in `suffix`. Each
# further argument is a pattern for paths from `folder`, and makes a unit; the rest make one more.
function(tileops_make_units units folder suffix)
  get_filename_component(prefix ${folder} NAME)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  set(home ${PROJECT_BINARY_DIR}/units)
  # A relative path lets a compiler cache serve every copy of the sources.
  file(RELATIVE_PATH way ${home} ${folder})
  file(GLOB_RECURSE rest CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*${suffix})
  set(made "")
  foreach(pattern IN LISTS ARGN ITEMS .)
    set(lines ${rest})
    list(FILTER lines INCLUDE REGEX "^${pattern}")
    list(FILTER rest EXCLUDE REGEX "^${pattern}")
    list(TRANSFORM lines REPLACE ".+" "#include \"${way}/\\0\"\n")
    list(JOIN lines "" text)
    list(LENGTH made number)
    set(unit ${home}/${prefix}_${number}${suffix})
    file(CONFIGURE OUTPUT ${unit} CONTENT "${text}")
    list(APPEND made ${unit})
  endforeach()
  set(${units} ${made} PARENT_SCOPE)
endfunction()
