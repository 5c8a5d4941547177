file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
add_executable(kerntune ${sources})
target_link_libraries(kerntune PRIVATE kt_api)

# The program looks for the named targets and the packs beside itself.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/configs ${PROJECT_BINARY_DIR}/configs SYMBOLIC)
