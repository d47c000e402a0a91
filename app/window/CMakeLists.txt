find_package(Qt6 6.4 REQUIRED COMPONENTS Widgets)

# A library, so that tests can drive the real window.
quantscope_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(quantscope_window STATIC ${sources})
quantscope_batch(quantscope_window)
set_target_properties(quantscope_window PROPERTIES AUTOMOC ON AUTOGEN_ORIGIN_DEPENDS OFF)
target_link_libraries(quantscope_window PUBLIC quantscope_widgets)
target_compile_options(quantscope_window PRIVATE $<$<CONFIG:Release>:-O1>)
target_precompile_headers(quantscope_window REUSE_FROM quantscope_widgets)

add_executable(quantscope main.cpp)
target_link_libraries(quantscope PRIVATE quantscope_window)
target_compile_definitions(quantscope PRIVATE QUANTSCOPE_VERSION="${PROJECT_VERSION}")
