# The Reeds boat: two logging servers, and a small computer for the IMU. docs/rig.md has every key.
#
# The mounts, addresses, ports and trigger lines are PLACEHOLDERS: nothing was measured on the boat.
# Measure the mounts, then remove placeholder_mounts.
format: 1
name: reeds
placeholder_mounts: true

roles:
  camera: /bow_left/image
  left: /bow_left/image
  right: /bow_right/image
  lidar: /lidar_port/packets
  radar: /radar/spokes
  imu: /imu/data_raw

hosts:
  port:
  starboard:
  inertial:
    reserve_gb: 1

# Mounts are from base_link, which is on the waterline: x forward, y to port, z up.
devices:
  # Each server has three cameras and a lidar, every one on a link of its own.
  bow_left:
    driver: oryx
    host: port
    address: 10.10.1.2
    trigger: {role: leader, line: 1}
    mount: {xyz_m: [1.5, 0.5, 4.5]}
  side_port:
    driver: oryx
    host: port
    address: 10.10.2.2
    trigger: {role: follower, line: 0}
    mount: {xyz_m: [1.3, 0.8, 4.5], rpy_deg: [0, 0, 40]}
  colour_left:
    driver: oryx
    host: port
    address: 10.10.3.2
    colour: true
    trigger: {role: leader, line: 1}
    mount: {xyz_m: [1.5, 0.3, 4.5]}
  lidar_port:
    driver: velodyne
    host: port
    address: 10.10.4.2
    mount: {xyz_m: [0.5, 0.9, 3.8]}
  # The grandmaster is taken to be a GNSS clock on the switch. If a host is, add grandmaster: true.
  ptp_port: {driver: ptp, host: port}

  bow_right:
    driver: oryx
    host: starboard
    address: 10.20.1.2
    trigger: {role: follower, line: 0}
    mount: {xyz_m: [1.5, -0.5, 4.5]}
  side_starboard:
    driver: oryx
    host: starboard
    address: 10.20.2.2
    trigger: {role: follower, line: 0}
    mount: {xyz_m: [1.3, -0.8, 4.5], rpy_deg: [0, 0, -40]}
  colour_right:
    driver: oryx
    host: starboard
    address: 10.20.3.2
    colour: true
    trigger: {role: follower, line: 0}
    mount: {xyz_m: [1.5, -0.3, 4.5]}
  lidar_starboard:
    driver: velodyne
    host: starboard
    address: 10.20.4.2
    mount: {xyz_m: [0.5, -0.9, 3.8]}
  ptp_starboard: {driver: ptp, host: starboard}

  imu:
    driver: kvh
    host: inertial
    serial: /dev/ttyUSB0
    mount: {xyz_m: [0.8, 0, 1]}
  ptp_inertial: {driver: ptp, host: inertial}

  # The rest come over the switch, the serial devices through gateways.
  radar:
    driver: halo
    host: port
    interface: 192.168.42.11
    transmit: false  # true turns the antenna and radiates while recording: keep people clear
    range_m: 1000
    mount: {xyz_m: [0, 0, 5.2]}
  gnss:
    driver: anavs
    host: port
    tcp: 192.168.42.1:6001
    mount: {xyz_m: [-2, 1, 3.5]}
    antennas_m: [[0, 0, 0], [0, -2, 0], [4, -1, 0]]
  ais: {driver: ais, host: port, tcp: "192.168.42.21:10110"}
  weather:
    driver: airmar
    host: port
    tcp: 192.168.42.22:10110
    mount: {xyz_m: [-0.5, -0.6, 6]}
  engine: {driver: nmea2000, host: port, channel: can0}

  # Two Axis F44 units, with four documentation cameras each.
  video_1: &axis
    driver: rtsp
    host: starboard
    user: reeds
    password_file: /etc/reeds/axis-password
    url: rtsp://192.168.42.31/axis-media/media.amp?videocodec=h264&camera=1
  video_2:
    <<: *axis
    url: rtsp://192.168.42.31/axis-media/media.amp?videocodec=h264&camera=2
  video_3:
    <<: *axis
    url: rtsp://192.168.42.31/axis-media/media.amp?videocodec=h264&camera=3
  video_4:
    <<: *axis
    url: rtsp://192.168.42.31/axis-media/media.amp?videocodec=h264&camera=4
  video_5:
    <<: *axis
    url: rtsp://192.168.42.32/axis-media/media.amp?videocodec=h264&camera=1
  video_6:
    <<: *axis
    url: rtsp://192.168.42.32/axis-media/media.amp?videocodec=h264&camera=2
  video_7:
    <<: *axis
    url: rtsp://192.168.42.32/axis-media/media.amp?videocodec=h264&camera=3
  video_8:
    <<: *axis
    url: rtsp://192.168.42.32/axis-media/media.amp?videocodec=h264&camera=4
