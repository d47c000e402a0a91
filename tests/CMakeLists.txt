find_package(GTest REQUIRED)
include(GoogleTest)

set(QUANTSCOPE_TEST_SECONDS 300)
if(QUANTSCOPE_SANITIZERS)
  set(QUANTSCOPE_TEST_SECONDS 3000)
endif()

# The first python3 on the path may be one without the system's packages.
function(quantscope_check_python result candidate)
  execute_process(COMMAND ${candidate} -c "import h5py, numpy"
                  RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(QUANTSCOPE_PYTHON python3 VALIDATOR quantscope_check_python
             DOC "A Python 3 that can import numpy and h5py")
if(NOT QUANTSCOPE_PYTHON)
  message(WARNING "No python3 has numpy and h5py, so the interop tests will fail")
  set(QUANTSCOPE_PYTHON python3)
endif()

quantscope_sources(sources support)
add_library(quantscope_test_support STATIC ${sources})
target_link_libraries(quantscope_test_support PUBLIC quantscope_kernels GTest::gmock GTest::gtest)
target_compile_definitions(quantscope_test_support
                           PRIVATE QUANTSCOPE_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")

# Builds the sources of the calling folder into the GoogleTest program `name`, linked with the
# libraries that follow. Optimising test code costs more time than it saves. Suites whose names end
# in Alone run while no other test does.
function(quantscope_add_tests name)
  quantscope_sources(sources .)
  add_executable(${name} ${sources})
  quantscope_batch(${name})
  target_link_libraries(${name} PRIVATE quantscope_test_support ${ARGN})
  target_compile_options(${name} PRIVATE -O0)
  target_precompile_headers(${name} PRIVATE <gmock/gmock.h> <gtest/gtest.h> <filesystem>)
  set(options DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
              PROPERTIES TIMEOUT ${QUANTSCOPE_TEST_SECONDS})
  gtest_discover_tests(${name} TEST_FILTER -*Alone.* ${options})
  gtest_discover_tests(${name} TEST_FILTER *Alone.* ${options} RUN_SERIAL ON)
endfunction()

if(QUANTSCOPE_SANITIZERS MATCHES thread)
  add_subdirectory(races)
  return()
endif()

add_subdirectory(kernels)
add_subdirectory(engine)
add_subdirectory(faults)
add_subdirectory(cli)
add_subdirectory(interop)
add_subdirectory(install)
add_subdirectory(bench EXCLUDE_FROM_ALL)
if(QUANTSCOPE_WINDOW)
  add_subdirectory(window)
endif()
