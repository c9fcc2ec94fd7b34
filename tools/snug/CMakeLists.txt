add_executable(snug snug.cpp)
target_link_libraries(snug PRIVATE SnugDriver)
# A sanitizer brings its own allocator.
if(NOT "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_RELEASE}" MATCHES "-fsanitize")
  target_sources(snug PRIVATE LargePages.cpp)
endif()
# The cache knows a build of the compiler by this id.
target_link_options(snug PRIVATE LINKER:--build-id)
if(SNUG_STATIC_LLVM)
  # Relocating LLVM's tables would be half of the start-up time.
  target_link_options(snug PRIVATE -no-pie LINKER:--gc-sections)
endif()
add_dependencies(snug snug_host)
if(TARGET snug_xla)
  add_dependencies(snug snug_xla)
endif()
