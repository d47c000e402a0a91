find_package(Qt6 6.4 REQUIRED COMPONENTS Widgets PrintSupport Svg)
find_package(QCustomPlotQt6 REQUIRED)

quantscope_sources(sources .)
add_library(quantscope_widgets STATIC ${sources})
quantscope_batch(quantscope_widgets)
set_target_properties(quantscope_widgets PROPERTIES AUTOMOC ON AUTOGEN_ORIGIN_DEPENDS OFF)
target_compile_definitions(quantscope_widgets PUBLIC QCUSTOMPLOT_USE_LIBRARY)
target_link_libraries(quantscope_widgets
  PUBLIC quantscope_engine Qt6::Svg Qt6::Widgets QCustomPlotQt6::QCustomPlotQt6)

# Drawing time is spent inside Qt, so more optimisation would only lengthen the build.
target_compile_options(quantscope_widgets PRIVATE $<$<CONFIG:Release>:-O1>)
target_precompile_headers(quantscope_widgets PRIVATE
  <QApplication> <QBoxLayout> <QLabel> <QMouseEvent> <QPainter> <QPushButton> <filesystem>)

set(icons ${PROJECT_SOURCE_DIR}/resources/icons)
file(GLOB icon_files CONFIGURE_DEPENDS ${icons}/*.svg)
qt_add_resources(quantscope_widgets icons PREFIX /icons BASE ${icons} FILES ${icon_files})
qt_add_resources(quantscope_widgets style PREFIX / BASE common FILES common/style.qss)
