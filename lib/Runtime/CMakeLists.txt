find_package(ZLIB REQUIRED)
find_library(MINIZIP_LIBRARY NAMES libminizip.a minizip REQUIRED)
snug_add_library(Runtime DEPENDS SnugProgram ${MINIZIP_LIBRARY} ZLIB::ZLIB ${CMAKE_DL_LIBS})
