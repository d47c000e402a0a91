find_package(benchmark REQUIRED)
find_package(fmt REQUIRED)

add_executable(kernel-bench kernel_bench.cpp)
target_link_libraries(kernel-bench PRIVATE quantscope_kernels benchmark::benchmark)

add_executable(error-table error_table.cpp)
target_link_libraries(error-table PRIVATE quantscope_kernels fmt::fmt)
