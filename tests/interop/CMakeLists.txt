# The first python3 on the path may be one without the system's packages.
function(quantscope_check_python result candidate)
  execute_process(COMMAND ${candidate} -c "import h5py, numpy"
                  RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(QUANTSCOPE_PYTHON python3 VALIDATOR quantscope_check_python
             DOC "A Python 3 that can import numpy and h5py")

set(python ${QUANTSCOPE_PYTHON})
if(NOT python)
  message(WARNING "No python3 has numpy and h5py, so the interop tests will fail")
  set(python python3)
endif()

function(quantscope_add_script name script)
  add_test(NAME Interop.${name} COMMAND ${python} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} --verbose)
  set_tests_properties(Interop.${name} PROPERTIES
    TIMEOUT ${QUANTSCOPE_TEST_SECONDS}
    ENVIRONMENT QUANTSCOPE_CLI=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/quantscope-cli)
endfunction()

quantscope_add_script(Containers container_test.py)
quantscope_add_script(Hdf5AndKeras hdf5_test.py)
quantscope_add_script(QuantizedCheckpoints quantized_test.py)
quantscope_add_script(StoredFormats stored_formats_test.py)
