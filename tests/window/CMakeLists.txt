find_package(Qt6 6.4 REQUIRED COMPONENTS Test)

quantscope_add_tests(window-tests quantscope_window Qt6::Test)
target_sources(window-tests PRIVATE ../engine/targets/gguf/decoder_folder.cpp)
target_precompile_headers(window-tests PRIVATE
  <QAbstractButton> <QApplication> <QComboBox> <QLabel> <QLineEdit> <QMainWindow> <QTableView>
  <QTest>)
add_dependencies(window-tests quantscope quantscope-cli)
