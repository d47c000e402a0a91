# Lets `cpack` make a Debian package of each component of Install.cmake, in packages/.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL programs library)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_VERSION ${PROJECT_VERSION})
if(QUANTSCOPE_HAS_CUDA)
  string(APPEND CPACK_DEBIAN_PACKAGE_VERSION +cuda)
endif()

# dpkg-shlibdeps finds what is linked. These lists add what is loaded later: OpenBLAS, and Qt's
# plugins. Those for X11 and SVG come with libraries that are linked.
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_DEPENDS libopenblas0)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SUGGESTS python3-venv)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SUGGESTS "bash-completion, python3")
set(CPACK_DEBIAN_PROGRAMS_DESCRIPTION
    "Shows each layer's error, scales and packed bytes under many quantization
schemes, and exports files for llama.cpp, transformers and other runtimes.")
if(QUANTSCOPE_WINDOW)
  set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME quantscope)
  set(other quantscope-cli)
  set(CPACK_DEBIAN_PROGRAMS_PACKAGE_PROVIDES ${other})
  string(APPEND CPACK_DEBIAN_PROGRAMS_PACKAGE_DEPENDS
         ", qt6-qpa-plugins, fonts-dejavu-core, hicolor-icon-theme, shared-mime-info")
  set(CPACK_DEBIAN_PROGRAMS_PACKAGE_RECOMMENDS qt6-wayland)
else()
  set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME quantscope-cli)
  set(other quantscope)
endif()
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_CONFLICTS ${other})
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_REPLACES ${other})

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libquantscope-dev)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS
    "libcurl4-openssl-dev, libfmt-dev, libhdf5-dev, libhwy-dev, libopenblas0, libssl-dev, \
libtbb-dev, libutf8proc-dev, libzip-dev, zlib1g-dev")
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION
    "The engine of Quantscope, which reads, quantizes and exports models, as a
static C++ library with its headers and CMake package.")

# The maintainer of a package is whoever makes it.
if(DEFINED ENV{DEBFULLNAME} AND DEFINED ENV{DEBEMAIL})
  set(CPACK_PACKAGE_CONTACT "$ENV{DEBFULLNAME} <$ENV{DEBEMAIL}>")
else()
  set(CPACK_PACKAGE_CONTACT "Quantscope <packages@quantscope.invalid>")
endif()
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "workbench for quantizing neural-network weights")

set(CPACK_QUANTSCOPE_HAS_CUDA ${QUANTSCOPE_HAS_CUDA})
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/resources/debian/AddDocuments.cmake)
include(CPack)
