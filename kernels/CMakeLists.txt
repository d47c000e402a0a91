find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(TBB REQUIRED)

quantscope_sources(sources .)
add_library(quantscope_kernels STATIC ${sources})
set_target_properties(quantscope_kernels PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(quantscope_kernels PRIVATE fmt::fmt hwy::hwy TBB::tbb)
