find_package(nlohmann_json REQUIRED)

quantscope_add_tests(engine-tests quantscope_engine nlohmann_json::nlohmann_json GTest::gtest_main)
