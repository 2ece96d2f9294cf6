# Builds one of the standard interface packages that have no wheel, for the pip route alone.
# They are wire-identical to the real ones, which colcon builds against.
cmake_minimum_required(VERSION 3.20)
project(${PACKAGE} C CXX)

set(package_dir ${CMAKE_CURRENT_BINARY_DIR}/package)
configure_file(package.xml.in ${package_dir}/package.xml @ONLY)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
include(wheel_paths.cmake)
ament_package_xml(DIRECTORY ${package_dir})

file(GLOB messages RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/${PACKAGE} ${PACKAGE}/msg/*.msg)
list(TRANSFORM messages PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/${PACKAGE}:")
rosidl_generate_interfaces(${PACKAGE} ${messages}
  DEPENDENCIES builtin_interfaces std_msgs geometry_msgs)
ament_index_register_resource(packages)
