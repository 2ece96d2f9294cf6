import json
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
KERNEL = HERE.parents[1] / "reeds_ros" / "codec" / "kernel"
FRAMES = 400


def test_kernel_survives_damaged_packets_under_sanitizers(program, tmp_path):
    sources = [path for path in KERNEL.glob("*.c") if path.name != "module.c"]
    fuzzer = tmp_path / "fuzz"
    flags = ["-O0", "-Wall", "-Wextra", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    # Older AddressSanitizers crash at random on position-independent programs under newer kernels.
    flags.append("-no-pie")
    build = [program("cc"), *flags, "-I", KERNEL, HERE / "fuzz_bitplane.c", *sources, "-o", fuzzer]
    subprocess.run(build, check=True, timeout=300)

    # The leak check needs ptrace, which containers often forbid.
    environment = {"ASAN_OPTIONS": "detect_leaks=0"}
    result = subprocess.run(
        [fuzzer, "1", str(FRAMES)], capture_output=True, env=environment, check=False, timeout=300
    )

    assert (result.returncode, result.stderr.decode()) == (0, "")
    verdicts = json.loads(result.stdout)
    assert min(verdicts["accepted"], verdicts["refused"]) > FRAMES
