find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(TBB REQUIRED)

quantscope_sources(sources .)
add_executable(quantscope-cli ${sources})
quantscope_batch(quantscope-cli)
target_link_libraries(quantscope-cli
  PRIVATE quantscope_engine CLI11::CLI11 nlohmann_json::nlohmann_json TBB::tbb)

# The work is done in the engine, so more optimisation would only lengthen the build.
if(QUANTSCOPE_OPTIMISE_ALL)
  target_compile_options(quantscope-cli PRIVATE $<$<CONFIG:Release>:-O1>)
endif()

# These run once for each command, and optimising their templates only lengthens the build.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS QUANTSCOPE_VERSION="${PROJECT_VERSION}")
