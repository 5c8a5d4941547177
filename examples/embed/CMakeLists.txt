# Compiles a model as part of the build, and links a program that runs it:
#   cmake -S examples/embed -B out -DMODEL=$PWD/model.onnx && cmake --build out
#   out/infer out/model.ktm
cmake_minimum_required(VERSION 3.22)
project(Embed LANGUAGES C CXX)

find_package(Kerntune 0.1 REQUIRED)

set(MODEL "" CACHE FILEPATH "The ONNX model")
set(LOG "" CACHE FILEPATH "A log from kerntune tune")
kerntune_compile(model MODEL ${MODEL} DB ${LOG})

add_executable(infer infer.c)
target_link_libraries(infer PRIVATE Kerntune::runtime)

add_executable(serve serve.cpp)
target_compile_features(serve PRIVATE cxx_std_17)
target_link_libraries(serve PRIVATE Kerntune::runtime_static)

add_executable(tune tune.c)
target_link_libraries(tune PRIVATE Kerntune::compiler)
