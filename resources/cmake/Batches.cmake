# Most of a source's compile time goes into headers and templates that its neighbours use too.
# With QUANTSCOPE_UNITY, this compiles the target's sources in batches that pay for those once.
# A batch ends with a folder where it can, so that a new file seldom moves others to another batch.
function(quantscope_batch target)
  if(NOT QUANTSCOPE_UNITY)
    return()
  endif()
  set(fewest 7)
  set(most 13)  # An edit compiles its whole batch again.

  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  set(size ${most})
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    if(size EQUAL most OR (size GREATER_EQUAL fewest AND NOT folder STREQUAL last_folder))
      cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE batch)
      string(MAKE_C_IDENTIFIER ${batch} batch)
      set(size 0)
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${batch})
    math(EXPR size "${size} + 1")
    set(last_folder ${folder})
  endforeach()

  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # These would warn of a neighbour's names, and take an included source for a header.
  target_compile_options(${target} PRIVATE -Wno-shadow
                         "$<$<CXX_COMPILER_ID:GNU>:-Wshadow=local;-Wno-subobject-linkage>")
endfunction()
