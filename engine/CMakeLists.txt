find_package(fmt REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(nlohmann_json REQUIRED)
find_package(TBB REQUIRED)
find_package(ZLIB REQUIRED)
# Debian's CMake package of libzip demands its command-line tools, and the others have none.
find_library(ZIP_LIBRARY zip REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_library(CURL_LIBRARY curl REQUIRED)
find_library(CRYPTO_LIBRARY crypto REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/varint.hpp REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

quantscope_sources(sources .)
add_library(quantscope_engine STATIC ${sources})
include(EmbedRunner)
quantscope_embed_runner(runner/embedded.cpp)
quantscope_batch(quantscope_engine)
set_source_files_properties(publish/model_card.cpp PROPERTIES
                            COMPILE_DEFINITIONS QUANTSCOPE_VERSION="${PROJECT_VERSION}")
set_target_properties(quantscope_engine PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(quantscope_engine
  PUBLIC quantscope_kernels fmt::fmt
  PRIVATE HDF5::HDF5 $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> TBB::tbb)
target_link_libraries(quantscope_engine
  PRIVATE ${CRYPTO_LIBRARY} ${CURL_LIBRARY} ${UTF8PROC_LIBRARY} ${ZIP_LIBRARY} ZLIB::ZLIB)
target_precompile_headers(quantscope_engine PRIVATE
  <algorithm> <cmath> <filesystem> <functional> <map> <memory> <optional> <set> <span> <stop_token>
  <string> <vector> <fmt/core.h>)
target_include_directories(quantscope_engine SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
