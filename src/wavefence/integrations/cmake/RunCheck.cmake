# The build step of wavefence_check. It writes STAMP only if the exit status is one of the digits in ACCEPTED,
# so a check that failed runs again in the next build.

file(REMOVE "${STAMP}")

# Some objects may have only host code. That is an error in a file that is named, but not in a folder.
list(LENGTH FILES count)
if(count GREATER 1)
  set(folder "${STAMP}.objects")
  file(REMOVE_RECURSE "${folder}")
  foreach(object IN LISTS FILES)
    cmake_path(GET object FILENAME name)
    set(link "${folder}/${name}")
    while(EXISTS "${link}")
      string(APPEND link ".o")
    endwhile()
    file(MAKE_DIRECTORY "${folder}")
    file(CREATE_LINK "${object}" "${link}" COPY_ON_ERROR SYMBOLIC)
  endforeach()
  set(FILES "${folder}")
endif()

execute_process(COMMAND "${PROGRAM}" check ${OPTIONS} -- ${FILES} RESULT_VARIABLE status)
if(NOT status MATCHES "^[${ACCEPTED}]$")
  message(FATAL_ERROR "wavefence check ended with: ${status}")
endif()
file(TOUCH "${STAMP}")
