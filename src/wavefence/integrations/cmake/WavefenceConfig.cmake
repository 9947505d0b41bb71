# find_package(Wavefence) defines:
#
#   wavefence_check(<target> [STRICT] [WARN_ONLY] [ALLOW_UNCHECKED] [OPTIONS <word>...] [DEPENDS <file>...])
#
# It adds the target <target>_wavefence, which checks the GPU code in <target> each time that is linked.

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
  set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE "wavefence_check needs CMake 3.20 or newer")
  return()
endif()

# This file is installed twice: in PREFIX/share/cmake/Wavefence, and in the Python package.
find_program(WAVEFENCE_EXECUTABLE wavefence
  HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin" "${CMAKE_CURRENT_LIST_DIR}/../../../../../../bin"
  DOC "The wavefence command")
if(NOT WAVEFENCE_EXECUTABLE)
  set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
  set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE "the wavefence command was not found; set WAVEFENCE_EXECUTABLE")
  return()
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

function(wavefence_check target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "STRICT;WARN_ONLY;ALLOW_UNCHECKED" "" "OPTIONS;DEPENDS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "wavefence_check: unknown argument '${arg_UNPARSED_ARGUMENTS}'; flags go after OPTIONS")
  endif()
  if(NOT TARGET "${target}")
    message(FATAL_ERROR "wavefence_check: there is no target '${target}'")
  endif()
  get_target_property(aliased "${target}" ALIASED_TARGET)
  if(aliased)
    set(target "${aliased}")
  endif()

  get_target_property(type "${target}" TYPE)
  if(type STREQUAL "OBJECT_LIBRARY")
    set(files "$<TARGET_OBJECTS:${target}>")
  elseif(type MATCHES "^(EXECUTABLE|(STATIC|SHARED|MODULE|UNKNOWN)_LIBRARY)$")
    set(files "$<TARGET_FILE:${target}>")
  else()
    message(FATAL_ERROR "wavefence_check: '${target}' is not an executable or a library with code")
  endif()

  # The exit statuses that let the build go on. 2, for a file that cannot be read, never does.
  set(accepted 0)
  if(arg_WARN_ONLY)
    set(accepted 013)
  elseif(arg_ALLOW_UNCHECKED)
    set(accepted 03)
  endif()
  if(arg_STRICT)
    list(APPEND arg_OPTIONS --strict)
  endif()
  foreach(folder IN ITEMS "${CMAKE_CURRENT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" "${CMAKE_SOURCE_DIR}")
    if(EXISTS "${folder}/wavefence.toml")
      list(APPEND arg_DEPENDS "${folder}/wavefence.toml")
    endif()
  endforeach()

  # A rule of its own, since make deletes a binary whose POST_BUILD step fails, and findings point into it.
  string(REPLACE "::" "_" name "${target}_wavefence")
  set(stamp "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}-$<CONFIG>.checked")
  add_custom_command(OUTPUT "${stamp}"
    COMMAND "${CMAKE_COMMAND}" "-DACCEPTED=${accepted}" "-DSTAMP=${stamp}" "-DPROGRAM=${WAVEFENCE_EXECUTABLE}"
            "-DOPTIONS=$<JOIN:${arg_OPTIONS},$<SEMICOLON>>" "-DFILES=${files}"
            -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/RunCheck.cmake"
    DEPENDS "${target}" "${files}" "${WAVEFENCE_EXECUTABLE}" ${arg_DEPENDS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Checking the GPU code in ${target}"
    VERBATIM)
  get_target_property(is_excluded "${target}" EXCLUDE_FROM_ALL)
  if(is_excluded)
    add_custom_target("${name}" DEPENDS "${stamp}")
  else()
    add_custom_target("${name}" ALL DEPENDS "${stamp}")
  endif()
endfunction()

cmake_policy(POP)
