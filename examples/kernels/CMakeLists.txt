# Two kernels with parameters, each built with the header that its tuning gives:
#   kerntune tune examples/kernels/stencil.json --time 30s
#   kerntune tune examples/kernels/product.json --time 1m
#   cmake -S examples/kernels -B out -DLOG=$PWD/kerntune.db && cmake --build out
#   out/run_stencil && out/run_product examples/kernels/product.cl
cmake_minimum_required(VERSION 3.22)
project(Kernels LANGUAGES C)

find_package(Kerntune 0.1 REQUIRED)
find_package(OpenMP REQUIRED)
find_package(OpenCL)
set(LOG "" CACHE FILEPATH "A log from kerntune tune")

kerntune_header(stencil_tuned SPECIFICATION stencil.json DB ${LOG})
add_executable(run_stencil run_stencil.c stencil.c)
target_compile_options(run_stencil PRIVATE -O3 -march=native) # as it was tuned
target_link_libraries(run_stencil PRIVATE stencil_tuned OpenMP::OpenMP_C m)

if(OpenCL_FOUND)
  kerntune_header(product_tuned SPECIFICATION product.json DB ${LOG})
  add_executable(run_product run_product.c)
  target_link_libraries(run_product PRIVATE product_tuned OpenCL::OpenCL m)
endif()

add_executable(ask ask.c)
target_link_libraries(ask PRIVATE Kerntune::compiler)
