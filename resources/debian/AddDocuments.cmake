# CPack runs this on the installed files. It adds the two that every Debian package must have.

file(READ "${CMAKE_CURRENT_LIST_DIR}/copyright" copyright)
if(CPACK_QUANTSCOPE_HAS_CUDA)
  file(READ "${CMAKE_CURRENT_LIST_DIR}/cuda_notice" notice)
  string(APPEND copyright "\n${notice}")
  message(NOTICE "\nWarning:\n${notice}")
endif()
string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)

foreach(component programs library)
  string(TOUPPER ${component} key)
  set(name ${CPACK_DEBIAN_${key}_PACKAGE_NAME})
  set(folder "${CPACK_TEMPORARY_DIRECTORY}/${component}/usr/share/doc/${name}")
  file(WRITE "${folder}/copyright" "${copyright}")
  file(WRITE "${folder}/changelog"
       "${name} (${CPACK_DEBIAN_PACKAGE_VERSION}) stable; urgency=medium\n\n"
       "  * Built from the source of Quantscope ${CPACK_PACKAGE_VERSION}.\n\n"
       " -- ${CPACK_PACKAGE_CONTACT}  ${date}\n")
  execute_process(COMMAND gzip -9n "${folder}/changelog" COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND chmod -R u=rwX,go=rX "${CPACK_TEMPORARY_DIRECTORY}/${component}"
                  COMMAND_ERROR_IS_FATAL ANY)
endforeach()
