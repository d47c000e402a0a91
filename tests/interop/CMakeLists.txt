function(quantscope_add_script name script)
  add_test(NAME Interop.${name}
           COMMAND ${QUANTSCOPE_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} --verbose)
  set_tests_properties(Interop.${name} PROPERTIES
    TIMEOUT ${QUANTSCOPE_TEST_SECONDS}
    ENVIRONMENT QUANTSCOPE_CLI=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/quantscope-cli)
endfunction()

quantscope_add_script(Adapters adapter_test.py)
quantscope_add_script(Calibration calibration_test.py)
quantscope_add_script(Containers container_test.py)
quantscope_add_script(Downloads download_test.py)
quantscope_add_script(Hdf5AndKeras hdf5_test.py)
quantscope_add_script(Lattices lattice_test.py)
quantscope_add_script(Plans plan_test.py)
quantscope_add_script(Publishing publish_test.py)
quantscope_add_script(ModelKinds kinds_test.py)
quantscope_add_script(QuantizedCheckpoints quantized_test.py)
quantscope_add_script(QuantizedConventions conventions_test.py)
quantscope_add_script(Refinement refine_test.py)
quantscope_add_script(Runner runner_test.py)
quantscope_add_script(StoredFormats stored_formats_test.py)
