snug_add_library(Report DEPENDS SnugImport SnugPlanner)

# The HTML report carries its style and script inside it.
foreach(extension css js)
  set(path ${CMAKE_CURRENT_SOURCE_DIR}/Viewer/viewer.${extension})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  file(CONFIGURE OUTPUT viewer.${extension}.inc CONTENT "R\"viewer(@text@)viewer\"" @ONLY)
endforeach()
target_include_directories(SnugReport PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
