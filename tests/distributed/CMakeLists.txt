if(NOT TARGET reel::distributed)
  return()
endif()
add_executable(test_distributed fit_test.cpp own_loop_test.cpp)
target_link_libraries(test_distributed PRIVATE test_support reel::distributed)
reel_set_warnings(test_distributed)
reel_precompile(test_distributed REUSE_FROM test_support)
add_test(NAME distributed.alone COMMAND test_distributed --gtest_brief=1)

find_program(REEL_MPIRUN NAMES mpirun.openmpi mpirun)
mark_as_advanced(REEL_MPIRUN)
if(NOT REEL_MPIRUN)
  message(STATUS "reel: there is no mpirun, so only one rank will be tested")
  return()
endif()

# The ranks keep to shared memory and loopback, and take turns on however few cores.
set(variables REEL_OFFLINE=1 REEL_NUM_THREADS=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
              OMPI_MCA_plm=isolated OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
              OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_rmaps_base_oversubscribe=1
              OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1
              OMPI_MCA_odls_base_sigkill_timeout=0 HWLOC_COMPONENTS=-gl,-opencl)
if(REEL_SANITIZE MATCHES address)
  list(APPEND variables "LSAN_OPTIONS=print_suppressions=0:suppressions='${CMAKE_CURRENT_SOURCE_DIR}/mpi_leaks.txt'")
endif()
function(add_ranks_test name ranks filter)
  add_test(NAME distributed.${name} COMMAND "${REEL_MPIRUN}" -n ${ranks} $<TARGET_FILE:test_distributed>
                                            --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(distributed.${name} PROPERTIES ENVIRONMENT "${variables};${ARGN}" TIMEOUT 600)
endfunction()
add_ranks_test(two 2 *)
add_ranks_test(three 3 *)
if(REEL_WITH_OPENCL)
  add_ranks_test(opencl 2 Devices.* REEL_TEST_DEVICE=opencl POCL_WORK_GROUP_SPECIALIZATION=0
                 "REEL_KERNEL_CACHE=${PROJECT_BINARY_DIR}/kernels")
  set_tests_properties(distributed.opencl PROPERTIES SKIP_REGULAR_EXPRESSION "the device under test is absent")
endif()

if(REEL_BUILD_EXAMPLES)
  add_test(NAME distributed.example COMMAND "${REEL_MPIRUN}" -n 2 $<TARGET_FILE:example_distributed> --device cpu)
  set_tests_properties(distributed.example PROPERTIES ENVIRONMENT "${variables}" TIMEOUT 600
                                                      PASS_REGULAR_EXPRESSION "Ranks: 2.*Test: .*accuracy (0\\.9|1)")
endif()

add_library(mpi_for_tests INTERFACE)
target_include_directories(mpi_for_tests SYSTEM INTERFACE ${ReelMpi_INCLUDE_DIRS})
target_compile_definitions(mpi_for_tests INTERFACE OMPI_SKIP_MPICXX)
target_link_libraries(mpi_for_tests INTERFACE ${ReelMpi_LINK_LIBRARIES})

if(TARGET reel_nccl_headers AND TARGET cuda_double)
  set(double "${PROJECT_BINARY_DIR}/tests/cuda/double")
  add_library(nccl_double MODULE ../cuda/double/nccl.cpp)
  set_target_properties(nccl_double PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${double}" OUTPUT_NAME nccl SUFFIX .so.2)
  target_compile_features(nccl_double PRIVATE cxx_std_20)
  target_compile_options(nccl_double PRIVATE -O0)
  target_include_directories(nccl_double PRIVATE "${REEL_INCLUDE_DIR}")
  target_compile_options(nccl_double PRIVATE "-iquote${PROJECT_SOURCE_DIR}")
  target_link_libraries(nccl_double PRIVATE reel_nccl_headers mpi_for_tests "$<TARGET_FILE:cuda_double>")
  add_dependencies(nccl_double cuda_double)
  reel_set_warnings(nccl_double)
  set(on_double REEL_TEST_DEVICE=cuda REEL_TEST_REQUIRE_DEVICE=1 "REEL_CUDA_PATH=${double}"
                "REEL_KERNEL_CACHE=${double}/cache")
  add_ranks_test(nccl 2 Devices.* ${on_double})
  add_ranks_test(shared_gpu 3 Devices.* ${on_double})
  set_tests_properties(distributed.shared_gpu PROPERTIES DEPENDS distributed.nccl)  # for its compiled kernels
endif()

find_package(Python3 3.11 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  return()
endif()
add_executable(distributed_job job.cpp)
target_link_libraries(distributed_job PRIVATE reel::distributed mpi_for_tests)
target_compile_options(distributed_job PRIVATE -O0)
reel_set_warnings(distributed_job)
function(add_jobs_test name class)
  add_test(NAME distributed.${name} COMMAND Python3::Interpreter -B -m unittest -v test_jobs.${class}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(distributed.${name} PROPERTIES SKIP_REGULAR_EXPRESSION "OK \\(skipped"
                       ENVIRONMENT "${variables};MPIRUN=${REEL_MPIRUN};JOB=$<TARGET_FILE:distributed_job>")
endfunction()
add_jobs_test(jobs OneMachine)
add_jobs_test(namespaces TwoNamespaces)
