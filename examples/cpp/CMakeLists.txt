cmake_minimum_required(VERSION 3.16)
project(harbour CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# In this source tree, or else where reeds_ros is installed: pass -DCMAKE_PREFIX_PATH=PREFIX.
find_path(REEDS_ROS_INCLUDE_DIR reeds_ros/loan.h HINTS "${PROJECT_SOURCE_DIR}/../../include")
if(NOT REEDS_ROS_INCLUDE_DIR)
  message(FATAL_ERROR "reeds_ros/loan.h was not found; set CMAKE_PREFIX_PATH to reeds_ros's prefix")
endif()

add_executable(harbour harbour.cpp)
target_compile_features(harbour PRIVATE cxx_std_17)
target_include_directories(harbour PRIVATE "${REEDS_ROS_INCLUDE_DIR}")
