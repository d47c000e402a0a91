# What `cmake --install` gives: the components `programs` and `library`.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(resources ${PROJECT_SOURCE_DIR}/resources)
set(data ${CMAKE_INSTALL_DATADIR})
set(CMAKE_INSTALL_DOCDIR ${data}/doc/quantscope)

# Manual pages and the list of headers are worked out while installing, so they cannot be stale.
install(CODE "include(\"${CMAKE_CURRENT_LIST_DIR}/WhileInstalling.cmake\")" ALL_COMPONENTS)

function(quantscope_install_program target)
  install(TARGETS ${target})
  install(CODE "quantscope_install_manual(\"$<TARGET_FILE:${target}>\" \"${CMAKE_INSTALL_MANDIR}\"
                                          \"${CMAKE_INSTALL_DOCDIR}\" ${PROJECT_VERSION})")
  install(FILES ${resources}/shell/${target}.bash
          DESTINATION ${data}/bash-completion/completions RENAME ${target})
endfunction()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME programs)
quantscope_install_program(quantscope-cli)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

if(QUANTSCOPE_WINDOW)
  quantscope_install_program(quantscope)
  install(FILES ${resources}/desktop/quantscope.desktop DESTINATION ${data}/applications)
  install(FILES ${resources}/desktop/quantscope.xml DESTINATION ${data}/mime/packages)
  install(FILES ${resources}/desktop/org.quantscope.Quantscope.metainfo.xml
          DESTINATION ${data}/metainfo)
  install(FILES ${resources}/icons/quantscope.svg DESTINATION ${data}/icons/hicolor/scalable/apps)
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/quantscope)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Quantscope)
set_target_properties(quantscope_engine PROPERTIES EXPORT_NAME engine)
set_target_properties(quantscope_kernels PROPERTIES EXPORT_NAME kernels)
target_compile_features(quantscope_kernels INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
install(TARGETS quantscope_engine quantscope_kernels EXPORT QuantscopeTargets
        INCLUDES DESTINATION ${headers})
install(CODE "quantscope_install_headers(\"${PROJECT_SOURCE_DIR}\" engine/engine.h \"${headers}\")")
install(EXPORT QuantscopeTargets NAMESPACE Quantscope:: DESTINATION ${package})

configure_file(${CMAKE_CURRENT_LIST_DIR}/QuantscopeConfig.cmake.in package/QuantscopeConfig.cmake @ONLY)
write_basic_package_version_file(package/QuantscopeConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/QuantscopeConfig.cmake
              ${PROJECT_BINARY_DIR}/package/QuantscopeConfigVersion.cmake DESTINATION ${package})
