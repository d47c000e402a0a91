find_package(hwy REQUIRED)

# The engine only opens the golden files.
quantscope_add_tests(kernel-tests quantscope_engine hwy::hwy GTest::gtest_main)
