quantscope_add_tests(race-tests quantscope_engine GTest::gtest_main)
file(GLOB sources CONFIGURE_DEPENDS ../engine/session/scheduler*_test.cpp
     ../engine/analysis/many_tensors_test.cpp ../engine/analysis/quantizer_test.cpp)
target_sources(race-tests PRIVATE ${sources})
