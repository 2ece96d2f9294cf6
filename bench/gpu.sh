#!/bin/sh
# Runs bench/gpu.py from a source tree with no ROS and no install: it compiles the two C kernels.
# docs/gpu.md lists the Python packages that it needs.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
setting() { "$python" -c "import sysconfig; print(sysconfig.get_config_var('$1'))"; }
for package in codec presets; do
  kernel=reeds_ros/$package/_kernel$(setting EXT_SUFFIX)
  [ -f "$kernel" ] || cc -O3 -ffp-contract=off -shared -fPIC -I "$(setting INCLUDEPY)" \
    reeds_ros/"$package"/kernel/*.c -o "$kernel"
done
PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} exec "$python" bench/gpu.py "$@"
