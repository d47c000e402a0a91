find_package(benchmark REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)

# They are built only on request.
add_custom_target(benchmarks)

# NAME_bench.cpp becomes the program NAME-bench.
file(GLOB sources CONFIGURE_DEPENDS *_bench.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  string(REPLACE _ - name ${name})
  add_executable(${name} ${source})
  set(library quantscope_engine)
  if(name MATCHES "^(gemm|kernel|kv|trellis)-")
    set(library quantscope_kernels)
  endif()
  target_link_libraries(${name} PRIVATE ${library} benchmark::benchmark fmt::fmt)
  add_dependencies(benchmarks ${name})
endforeach()
target_link_libraries(ggml-bench PRIVATE hwy::hwy)

add_executable(error-table error_table.cpp)
target_link_libraries(error-table PRIVATE quantscope_kernels fmt::fmt)
add_dependencies(benchmarks error-table)

if(QUANTSCOPE_WINDOW)
  add_subdirectory(window)
  add_dependencies(benchmarks window-bench)
endif()
