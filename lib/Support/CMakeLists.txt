snug_add_library(Support DEPENDS ${CMAKE_DL_LIBS})
target_sources(SnugSupport PRIVATE ControlGroup.c FindLapack.c)
