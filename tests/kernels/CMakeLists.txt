find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)

quantscope_add_tests(kernel-tests hwy::hwy nlohmann_json::nlohmann_json GTest::gtest_main)
