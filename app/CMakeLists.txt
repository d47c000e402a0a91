add_subdirectory(cli)
if(QUANTSCOPE_WINDOW)
  add_subdirectory(window)
endif()
