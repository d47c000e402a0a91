# Builds the runner's files into `source`, one of the calling folder's.
function(quantscope_embed_runner source)
  set(folder ${PROJECT_SOURCE_DIR}/resources/runner)
  set(archive ${CMAKE_CURRENT_BINARY_DIR}/runner.zip)
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*.py)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*.py ${folder}/*.txt)
  add_custom_command(OUTPUT ${archive} DEPENDS ${files} WORKING_DIRECTORY ${folder} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E tar cf ${archive} --format=zip --mtime=2000-01-01 ${modules})
  set_source_files_properties(${source} PROPERTIES
    OBJECT_DEPENDS ${archive} SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON
    COMPILE_DEFINITIONS
      "QUANTSCOPE_RUNNER_ARCHIVE=\"${archive}\";QUANTSCOPE_RUNNER_FOLDER=\"${folder}\"")
endfunction()
