add_library(example_arguments OBJECT arguments.cpp)
target_link_libraries(example_arguments PUBLIC reel::reel)
reel_set_warnings(example_arguments)

foreach(name IN ITEMS xor fizzbuzz mnist custom_op autoencoder pinn csv_classifier image_classifier
                      sequences char_gru tiny_gpt pca_least_squares)
  add_executable(example_${name} ${name}.cpp)
  target_link_libraries(example_${name} PRIVATE example_arguments)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
  reel_set_warnings(example_${name})
endforeach()

add_library(example_corpus OBJECT corpus.cpp)
target_link_libraries(example_corpus PUBLIC reel::reel)
reel_set_warnings(example_corpus)
foreach(name IN ITEMS char_gru tiny_gpt)
  target_link_libraries(example_${name} PRIVATE example_corpus)
endforeach()
add_subdirectory(pretrained)

# The install has this one, under a name that says whose it is.
add_executable(reel_mnist $<TARGET_OBJECTS:example_mnist>)
get_target_property(libraries example_mnist LINK_LIBRARIES)
target_link_libraries(reel_mnist PRIVATE ${libraries})
file(RELATIVE_PATH to_libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(reel_mnist PROPERTIES OUTPUT_NAME reel-mnist INSTALL_RPATH "$ORIGIN/${to_libraries}")
install(TARGETS reel_mnist)

if(TARGET reel::distributed)
  add_executable(example_distributed distributed.cpp)
  target_link_libraries(example_distributed PRIVATE example_arguments reel::distributed)
  set_target_properties(example_distributed PROPERTIES OUTPUT_NAME distributed)
  reel_set_warnings(example_distributed)
endif()
