# Instruments everything with the sanitizers in QUANTSCOPE_SANITIZERS. See docs/testing.md.

set(QUANTSCOPE_SANITIZERS "" CACHE STRING "Sanitizers to build with, as address,undefined")
if(QUANTSCOPE_FUZZ AND NOT QUANTSCOPE_SANITIZERS)
  set(QUANTSCOPE_SANITIZERS address,undefined)
endif()
if(NOT QUANTSCOPE_SANITIZERS)
  return()
endif()

add_compile_options(-fsanitize=${QUANTSCOPE_SANITIZERS} -fno-sanitize-recover=all)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=${QUANTSCOPE_SANITIZERS})

if(QUANTSCOPE_SANITIZERS MATCHES thread)
  foreach(header blocked_range cache_aligned_allocator enumerable_thread_specific info
                 parallel_for parallel_for_each parallel_reduce task_arena)
    file(CONFIGURE OUTPUT stand_ins/tbb/${header}.h
         CONTENT "#include \"tests/races/tbb_stand_in.h\"\n")
  endforeach()
  include_directories(BEFORE ${PROJECT_BINARY_DIR}/stand_ins)
  # Threads meet in the same way on every instruction set.
  add_compile_definitions(HWY_COMPILE_ONLY_SCALAR)
else()
  # The rest compiles faster unoptimised, and does little of the work.
  set(libraries quantscope_kernels$<SEMICOLON>quantscope_engine)
  add_compile_options("$<$<IN_LIST:$<TARGET_PROPERTY:NAME>,${libraries}>:-O1>")
endif()
