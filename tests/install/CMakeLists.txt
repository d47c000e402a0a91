# The example is linked as this build's own programs are, which matters with sanitizers.
get_directory_property(link_options LINK_OPTIONS)
list(JOIN link_options " " link_options)

add_test(NAME Install
         COMMAND ${QUANTSCOPE_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/install_test.py --verbose)
set_tests_properties(Install PROPERTIES TIMEOUT ${QUANTSCOPE_TEST_SECONDS} COST 30)
set_property(TEST Install PROPERTY ENVIRONMENT
  CMAKE=${CMAKE_COMMAND} CMAKE_GENERATOR=${CMAKE_GENERATOR} CC=${CMAKE_C_COMPILER}
  CXX=${CMAKE_CXX_COMPILER} "LDFLAGS=${CMAKE_EXE_LINKER_FLAGS} ${link_options}"
  QUANTSCOPE_BUILD=${PROJECT_BINARY_DIR} QUANTSCOPE_WINDOW=$<BOOL:${QUANTSCOPE_WINDOW}>)
