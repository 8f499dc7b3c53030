cmake_minimum_required(VERSION 3.16)
project(series C)

# The build works without optd too.
find_program(OPTD_CC optd-cc)
if(OPTD_CC)
  set(CMAKE_C_COMPILER_LAUNCHER "${OPTD_CC}")
  # Keeps the checkout's path out of __FILE__, so that other checkouts can reuse functions that have it.
  add_compile_options("-ffile-prefix-map=${CMAKE_SOURCE_DIR}=.")
endif()

add_executable(program main.c series.c)
