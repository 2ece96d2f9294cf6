# A simulated boat, to try recording without one. In two terminals:
#   reeds simulate --live --config THIS_FILE
#   reeds record RUN --config THIS_FILE
# The cameras are small and slow, so that both fit on two cores. There is no simulated PTP.
format: 1
name: simulated
simulated: true

roles:
  camera: /left/image
  left: /left/image
  right: /right/image
  lidar: /lidar/packets
  radar: /radar/spokes
  imu: /imu/data_raw

hosts:
  boat:
    reserve_gb: 0.5

# Mounts are from base_link, which is on the waterline: x forward, y to port, z up.
devices:
  left: &camera
    driver: oryx
    address: 127.0.0.11
    width: 640
    height: 440
    rate_hz: 5
    mount: {xyz_m: [1.5, 0.25, 4.5], rpy_deg: [0, 1, 0]}
  right:
    <<: *camera
    address: 127.0.0.12
    mount: {xyz_m: [1.5, -0.25, 4.5], rpy_deg: [0, 1, 0]}
  video:
    driver: rtsp
    url: rtsp://127.0.0.13:8554/axis-media/media.amp?resolution=320x180&fps=2
    mount: {xyz_m: [-3, 0, 3], rpy_deg: [0, 5, 180]}
  lidar:
    driver: velodyne
    address: 127.0.0.14
    listen: 127.0.0.1
    mount: {xyz_m: [0.5, 0, 3.8]}
  radar:
    driver: halo
    interface: 127.0.0.1
    transmit: true
    range_m: 250
    mount: {xyz_m: [0, 0, 5.2]}
  gnss:
    driver: anavs
    tcp: 127.0.0.15:6001
    mount: {xyz_m: [-2, 1, 3.5]}
  imu:
    driver: kvh
    serial: /tmp/reeds-simulated/imu
    rate_hz: 100
    mount: {xyz_m: [0.8, 0, 1]}
  ais:
    driver: ais
    serial: /tmp/reeds-simulated/ais
    baud: 38400
  weather:
    driver: airmar
    serial: /tmp/reeds-simulated/weather
    mount: {xyz_m: [-0.5, -0.6, 6]}
  engine:
    driver: nmea2000
    interface: slcan
    channel: /tmp/reeds-simulated/engine
