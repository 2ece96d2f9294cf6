# First build it, in this folder: cmake -B build && cmake --build build
transport: loan
command: ./build/harbour {socket}
