kt_library(kt_api *.c */*.c)
target_link_libraries(kt_api PUBLIC kt_tuner)
