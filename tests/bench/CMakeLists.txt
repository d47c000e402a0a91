find_package(benchmark REQUIRED)
find_package(fmt REQUIRED)

# NAME_bench.cpp becomes the program NAME-bench.
file(GLOB sources CONFIGURE_DEPENDS *_bench.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  string(REPLACE _ - name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE quantscope_engine benchmark::benchmark)
endforeach()

add_executable(error-table error_table.cpp)
target_link_libraries(error-table PRIVATE quantscope_kernels fmt::fmt)
