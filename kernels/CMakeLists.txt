find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(TBB REQUIRED)
# OpenBLAS, cuBLAS and cuSOLVER are loaded on first use, so the build needs only their headers.
find_path(CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas REQUIRED)

quantscope_sources(sources codec families feedback kv numbers platform products reference schemes
                   simd statistics)
file(GLOB interface CONFIGURE_DEPENDS *.cpp *.h)
add_library(quantscope_kernels STATIC ${sources} ${interface})
quantscope_batch(quantscope_kernels)
# The inner loops stay out of batches, where their neighbours would change what is inlined.
file(GLOB_RECURSE loops feedback/*.cpp simd/*.cpp kv/*.cpp products/*.cpp)
set_source_files_properties(${loops} comparison.cpp floats.cpp codec/packing.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(quantscope_kernels PRIVATE fmt::fmt hwy::hwy TBB::tbb ${CMAKE_DL_LIBS})
target_include_directories(quantscope_kernels SYSTEM PRIVATE ${CBLAS_INCLUDE_DIR})
# Each instruction set is another compilation, and no processor in use stops at this one.
target_compile_definitions(quantscope_kernels PRIVATE HWY_DISABLED_TARGETS=HWY_SSSE3)
# These let the compiler make a search's candidates in vectors too. They change no result.
set_source_files_properties(simd/searches.cpp simd/lattice_loops.cpp simd/group_searches.cpp
                            PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # Highway marks its NEON code so, and GCC cannot inline that into an implicit constructor without.
  set_source_files_properties(simd/lanes/block_lanes.cpp
                              PROPERTIES COMPILE_OPTIONS -march=armv8-a+crypto)
endif()

if(NOT QUANTSCOPE_HAS_CUDA)
  target_sources(quantscope_kernels PRIVATE cuda/absent.cpp)
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cuda/*.cu cuda/*.cuh cuda/*.cpp cuda/*.h)
list(FILTER sources EXCLUDE REGEX "absent\\.cpp$")
target_sources(quantscope_kernels PRIVATE ${sources})
target_link_libraries(quantscope_kernels PRIVATE CUDA::cudart_static)
set_source_files_properties(cuda/cuda_multiplier.cpp cuda/algebra.cu PROPERTIES
  COMPILE_DEFINITIONS QUANTSCOPE_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
target_compile_options(quantscope_kernels PRIVATE
                       "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xcompiler=-Wall,-Wextra>")
