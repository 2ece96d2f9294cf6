cmake_minimum_required(VERSION 3.20)
project(reeds_ros C CXX)

option(REEDS_WHEEL "setup.py is building: setuptools installs the Python sources" OFF)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(service_msgs REQUIRED)
find_package(std_msgs REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter Development.Module)
include(interfaces/wheel_paths.cmake)

file(GLOB interfaces CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} msg/*.msg srv/*.srv)
rosidl_generate_interfaces(reeds_ros ${interfaces} DEPENDENCIES builtin_interfaces std_msgs)

set(python_dir ${PYTHON_INSTALL_DIR}/reeds_ros)

# Builds the C files of one subpackage as its module _kernel. Always optimised, since colcon sets no
# build type; never with fused multiply-add, so that every CPU gives the same pixels.
function(add_kernel subpackage)
  file(GLOB sources CONFIGURE_DEPENDS reeds_ros/${subpackage}/kernel/*.c)
  Python3_add_library(${subpackage}_kernel MODULE WITH_SOABI ${sources})
  target_compile_options(${subpackage}_kernel PRIVATE -O3 -Wall -Wextra -ffp-contract=off)
  set_target_properties(${subpackage}_kernel PROPERTIES
    OUTPUT_NAME _kernel LIBRARY_OUTPUT_DIRECTORY ${subpackage} C_VISIBILITY_PRESET hidden)
  install(TARGETS ${subpackage}_kernel DESTINATION ${python_dir}/${subpackage})
endfunction()

add_kernel(codec)
add_kernel(presets)

# Runs are read and written without ROS, from the text of the message definitions.
install(DIRECTORY msg DESTINATION ${python_dir}/_definitions/reeds_ros)
install(DIRECTORY
  interfaces/foxglove_msgs interfaces/tf2_msgs interfaces/velodyne_msgs interfaces/vision_msgs
  DESTINATION ${python_dir}/_definitions)

if(NOT REEDS_WHEEL)
  # ament_python_install_package would clash with the package that rosidl has made, so add to that.
  install(DIRECTORY reeds_ros DESTINATION ${PYTHON_INSTALL_DIR}
    REGEX "reeds_ros/(msg|srv|_definitions)$|/(kernel|__pycache__)$|\\.so$" EXCLUDE)
  install(PROGRAMS scripts/reeds DESTINATION bin)
  install(PROGRAMS scripts/reeds DESTINATION lib/reeds_ros)
  # Where ros2cli looks for `ros2 reeds`.
  set(python_tag py${Python3_VERSION_MAJOR}.${Python3_VERSION_MINOR})
  install(FILES entry_points.txt DESTINATION
    ${PYTHON_INSTALL_DIR}/reeds_ros-${reeds_ros_VERSION}-${python_tag}.egg-info)
  set(python python3)
else()
  # pip rewrites no interpreter outside bin/, and the environment need not be active.
  set(python [[$(dirname "$0")/../../bin/python3]])
endif()

foreach(executable
  recorder driver replay evaluator scorer algorithm
  mono_odometry stereo_odometry kiss_icp radar_odometry cloud_accumulator sgbm dis_flow
  ego_flow water_detector lidar_clusters kalman_tracker_2d kalman_tracker_3d water_segmenter
  water_instances constant_velocity temporal_median sea_plane_depth sea_plane_video_depth
  sea_plane_sparse_depth orb_pose orb_matcher)
  configure_file(scripts/node.in executables/${executable} @ONLY)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/executables/${executable} DESTINATION lib/reeds_ros)
endforeach()

# <reeds_ros/loan.h>, as the target reeds_ros::loan, which links nothing of ROS.
install(DIRECTORY include/ DESTINATION include)
add_library(loan INTERFACE)
target_include_directories(loan INTERFACE $<INSTALL_INTERFACE:include>)
install(TARGETS loan EXPORT export_loan)
ament_export_targets(export_loan)

install(DIRECTORY launch config DESTINATION share/reeds_ros PATTERN __pycache__ EXCLUDE)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
