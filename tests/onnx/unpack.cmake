# Leaves ONNX's node tests in FOLDER if REEL_TEST_DATA has them, and no such folder otherwise.
cmake_minimum_required(VERSION 3.22)

set(archive "$ENV{REEL_TEST_DATA}/onnx-node-1.22.tar.xz")
file(REMOVE_RECURSE "${FOLDER}")
if(EXISTS "${archive}")
  file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${FOLDER}")
endif()
