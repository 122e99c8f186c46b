# find_package(attick) gives the targets attick::shared and attick::static.
get_filename_component(_attick_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET attick::shared)
  add_library(attick::shared SHARED IMPORTED)
  set_target_properties(attick::shared PROPERTIES
    IMPORTED_LOCATION "${_attick_prefix}/lib/libattick.so.0"
    IMPORTED_SONAME libattick.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${_attick_prefix}/include")

  add_library(attick::static STATIC IMPORTED)
  set_target_properties(attick::static PROPERTIES
    IMPORTED_LOCATION "${_attick_prefix}/lib/libattick.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_attick_prefix}/include"
    INTERFACE_LINK_LIBRARIES "pthread;dl;m")
endif()

unset(_attick_prefix)
