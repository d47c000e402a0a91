# Functions that run during `cmake --install`. See Install.cmake.

cmake_policy(VERSION 3.25)

# Installs `header`, a path below `root`, and all of the project's headers that it includes.
function(quantscope_install_headers root header destination)
  cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/")
  set(waiting ${header})
  set(done)
  while(waiting)
    list(POP_FRONT waiting header)
    if(NOT header IN_LIST done)
      list(APPEND done ${header})
      cmake_path(GET header PARENT_PATH folder)
      file(INSTALL "${root}/${header}" DESTINATION "${destination}/${folder}")
      file(STRINGS "${root}/${header}" lines REGEX "^#include \"")
      list(TRANSFORM lines REPLACE "^#include \"([^\"]+)\".*" "\\1")
      list(APPEND waiting ${lines})
    endif()
  endwhile()
  return(PROPAGATE CMAKE_INSTALL_MANIFEST_FILES)
endfunction()

# Installs a manual page for the program, and one for each of its commands.
function(quantscope_install_manual program destination guide version)
  cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/")
  cmake_path(ABSOLUTE_PATH guide BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/")
  execute_process(COMMAND mktemp -d OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../scripts/make_manual.sh"
                          "${program}" ${version} "${guide}" "${folder}"
                  COMMAND_ERROR_IS_FATAL ANY)
  file(GLOB pages "${folder}/*")
  file(INSTALL ${pages} DESTINATION "${destination}/man1")
  file(REMOVE_RECURSE "${folder}")
  return(PROPAGATE CMAKE_INSTALL_MANIFEST_FILES)
endfunction()
