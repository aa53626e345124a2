# The Jupyter kernel, a companion of the `reel` program.
option(REEL_WITH_JUPYTER "Build the Jupyter kernel, if there is a REPL and xeus 2.4 is found" ON)
if(REEL_WITH_JUPYTER AND TARGET reel_engine)
  # Later versions keep their server in another library.
  find_path(REEL_XEUS_INCLUDE_DIR xeus/xserver_zmq.hpp)
  find_library(REEL_XEUS_LIBRARY xeus)
  find_library(REEL_ZMQ_LIBRARY zmq)
  mark_as_advanced(REEL_XEUS_INCLUDE_DIR REEL_XEUS_LIBRARY REEL_ZMQ_LIBRARY)
endif()
if(NOT (REEL_WITH_JUPYTER AND TARGET reel_engine AND REEL_XEUS_INCLUDE_DIR AND REEL_XEUS_LIBRARY AND REEL_ZMQ_LIBRARY))
  message(STATUS "reel: building without the Jupyter kernel, which needs the REPL and xeus 2.4 (Debian's xeus-dev)")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/repl/internal/jupyter/*.cpp")
reel_add_companion(reel_jupyter reel-jupyter ${sources})
target_include_directories(reel_jupyter SYSTEM PRIVATE "${REEL_XEUS_INCLUDE_DIR}")
target_link_libraries(reel_jupyter PRIVATE reel_engine nlohmann_json::nlohmann_json "${REEL_XEUS_LIBRARY}"
                                           "${REEL_ZMQ_LIBRARY}")
target_compile_options(reel_jupyter PRIVATE -O0)  # it only passes messages on, and JSON is slow to optimise
install(FILES examples/tutorial.ipynb DESTINATION "${CMAKE_INSTALL_DOCDIR}")
