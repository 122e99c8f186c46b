# make install PREFIX=$HOME/.local
# cmake -S examples -B build -DCMAKE_PREFIX_PATH=$HOME/.local && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(attick_examples C CXX)

find_package(attick 0.1 REQUIRED)
find_package(Threads REQUIRED)

add_executable(gateway_c gateway.c)
target_link_libraries(gateway_c attick::shared Threads::Threads)

add_executable(gateway_cpp gateway.cpp)
target_compile_features(gateway_cpp PRIVATE cxx_std_20)
target_link_libraries(gateway_cpp attick::static Threads::Threads)

add_executable(mold_gateway mold_gateway.cpp)
target_compile_features(mold_gateway PRIVATE cxx_std_20)
target_link_libraries(mold_gateway attick::shared)
