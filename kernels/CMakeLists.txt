find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(TBB REQUIRED)
# OpenBLAS and cuBLAS are loaded on first use, so the build needs only their headers.
find_path(CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas REQUIRED)

quantscope_sources(sources codec fitting kv products reference schemes simd statistics)
list(FILTER sources EXCLUDE REGEX "absent\\.cpp$")
file(GLOB interface CONFIGURE_DEPENDS *.cpp *.h)
add_library(quantscope_kernels STATIC ${sources} ${interface})
target_link_libraries(quantscope_kernels PRIVATE fmt::fmt hwy::hwy TBB::tbb ${CMAKE_DL_LIBS})
target_include_directories(quantscope_kernels SYSTEM PRIVATE ${CBLAS_INCLUDE_DIR})
# Each instruction set is another compilation, and no processor in use stops at this one.
target_compile_definitions(quantscope_kernels PRIVATE HWY_DISABLED_TARGETS=HWY_SSSE3)
# These let the compiler make a search's probes in vectors too. They change no result.
set_source_files_properties(simd/searches.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")

if(NOT QUANTSCOPE_HAS_CUDA)
  file(GLOB sources CONFIGURE_DEPENDS cuda/*absent.cpp kv/*absent.cpp)
  target_sources(quantscope_kernels PRIVATE ${sources})
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS cuda/*.cu cuda/*.cuh cuda/*.cpp cuda/*.h kv/*.cu kv/*.cuh)
list(FILTER sources EXCLUDE REGEX "absent\\.cpp$")
target_sources(quantscope_kernels PRIVATE ${sources})
target_link_libraries(quantscope_kernels PRIVATE CUDA::cudart_static)
set_source_files_properties(cuda/cuda_multiplier.cpp PROPERTIES
  COMPILE_DEFINITIONS QUANTSCOPE_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
target_compile_options(quantscope_kernels PRIVATE
                       "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xcompiler=-Wall,-Wextra>")
