cmake_minimum_required(VERSION 3.25)
project(Example CXX)

find_package(Quantscope 0.1 REQUIRED)
add_executable(example main.cpp)
target_link_libraries(example PRIVATE Quantscope::engine)
