# A user's project, which tests/packaging/test_libtorch.py builds against the installed package.
cmake_minimum_required(VERSION 3.25)
project(EveryOp LANGUAGES CXX)

find_package(TileOps REQUIRED)
add_executable(every_op every_op.cpp)
target_link_libraries(every_op PRIVATE TileOps::ops)
target_compile_options(every_op PRIVATE -Wall -Wextra -Werror)

add_subdirectory(../../examples/libtorch example)
