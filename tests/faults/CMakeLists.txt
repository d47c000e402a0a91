add_library(quantscope_faults MODULE faults.cpp)
set_target_properties(quantscope_faults PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
# It is loaded before any sanitizer starts.
target_compile_options(quantscope_faults PRIVATE -O0 -fno-sanitize=all)
target_link_options(quantscope_faults PRIVATE -fno-sanitize=all)
