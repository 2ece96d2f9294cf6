# The classes of every run. A file like this one adds to them: see docs/annotating.md.
format: 1
classes:
  leisure_sailing_boat: {size_m: [10, 3.2, 12], ais_types: [36]}
  leisure_motor_boat: {size_m: [8, 2.8, 2.2], ais_types: [37]}
  large_passenger_ferry:
    size_m: [180, 28, 35]
    ais_types: &passenger [40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 60, 61, 62, 63, 64, 65, 66, 67, 68, 69]
    ais_least_length_m: 105
  commuting_ferry: {size_m: [30, 7.5, 6], ais_types: *passenger}
  road_ferry: {size_m: [80, 15, 11], ais_types: *passenger, ais_least_length_m: 50}
  tug_boat: {size_m: [28, 10, 11], ais_types: [31, 32, 52]}
  cargo_ship: {size_m: [140, 22, 25], ais_types: [70, 71, 72, 73, 74, 75, 76, 77, 78, 79]}
  tanker: {size_m: [150, 24, 22], ais_types: [80, 81, 82, 83, 84, 85, 86, 87, 88, 89]}
  waterway_sign: {size_m: [1, 1, 3], blur: false}
  human_in_water: {size_m: [0.7, 0.7, 0.4]}
  human_out_of_water: {size_m: [0.6, 0.6, 1.8]}
  bird: {size_m: [0.5, 0.5, 0.3], blur: false}
  bridge: {size_m: [100, 15, 15], blur: false}
  building: {size_m: [15, 10, 8], blur: false}
  passenger_car: {size_m: [4.5, 1.8, 1.5]}
  truck: {size_m: [10, 2.5, 3.5]}
  bicyclist: {size_m: [1.8, 0.6, 1.8]}
