find_package(Qt6 6.4 REQUIRED COMPONENTS Widgets)

add_executable(window-bench window_bench.cpp)
target_link_libraries(window-bench PRIVATE quantscope_window)
target_compile_options(window-bench PRIVATE -O0)
