add_library(quantscope_fuzz_harness STATIC harness.cpp harness.h)
target_link_libraries(quantscope_fuzz_harness PUBLIC quantscope_engine)

# NAME_fuzzer.cpp becomes the program NAME-fuzzer. fuzz.sh lists its seeds.
add_custom_target(fuzzers)
file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  string(REPLACE _ - name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE quantscope_fuzz_harness)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name})
endforeach()

# The fuzzers follow the parsers' branches. Tracing the arithmetic too would only slow them.
file(GLOB scheme_sources ${PROJECT_SOURCE_DIR}/kernels/schemes/*.cpp)
set_property(SOURCE ${scheme_sources} TARGET_DIRECTORY quantscope_kernels
             APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
target_compile_options(quantscope_engine PRIVATE -fsanitize=fuzzer-no-link)
target_compile_options(quantscope_fuzz_harness PUBLIC -fsanitize=fuzzer-no-link)
