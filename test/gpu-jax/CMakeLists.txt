# XLA's own CUDA plug-in, on the emulator. scripts/setup keeps it apart, since JAX would warn of it in every other test,
# and installs it only where there is a toolkit to build the emulator with.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(plugin ${PROJECT_SOURCE_DIR}/.venv/jax-cuda)
if(NOT EXISTS ${plugin})
  add_test(NAME gpu-jax COMMAND ${CMAKE_COMMAND} -E echo "skipped: needs the CUDA toolkit, and scripts/setup --tests")
  set_tests_properties(gpu-jax PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

set(python_tests test_callbacks.py test_jit.py test_stages.py test_tracing.py test_transformations.py)
list(TRANSFORM python_tests PREPEND ${PROJECT_SOURCE_DIR}/test/python/)
add_test(NAME gpu-jax COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-emulated-gpus ${PROJECT_BINARY_DIR} ${plugin}
         ${Python3_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR} ${python_tests})
