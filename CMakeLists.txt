cmake_minimum_required(VERSION 3.25)
project(Quantscope VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A workbench for quantizing neural-network weights")

option(QUANTSCOPE_CUDA "Build the CUDA back end where nvcc is found" ON)
option(QUANTSCOPE_WINDOW "Build the window, which needs Qt 6" ON)
option(QUANTSCOPE_TESTS "Build the tests and benchmarks" ON)
option(QUANTSCOPE_FUZZ "Build the fuzzers, which needs Clang, and everything with sanitizers" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/resources/cmake)
include(Conventions)
include(OptionalCuda)

if(QUANTSCOPE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

add_subdirectory(kernels)
add_subdirectory(engine)
if(QUANTSCOPE_WINDOW)
  add_subdirectory(widgets)
endif()
add_subdirectory(app)

if(QUANTSCOPE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(QUANTSCOPE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
