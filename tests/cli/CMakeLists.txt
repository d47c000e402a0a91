find_package(nlohmann_json REQUIRED)

quantscope_add_tests(cli-tests quantscope_engine nlohmann_json::nlohmann_json GTest::gtest_main)
add_dependencies(cli-tests quantscope-cli quantscope_faults)
