"""What the installation tests share. They start from the builds that ./run test has made."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dnncuda"
MODEL_AND_PHOTO = [CACHE / "classifier/resnet18.onnx", CACHE / "classifier/cat.png"]
CONDA_OPENCV = CACHE / "opencv-4.13/lib/cmake/opencv4"


def attempt(*words, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(words, env=environment, capture_output=True, text=True, check=False)


def run(*words, **variables):
    done = attempt(*words, **variables)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def refusal(*words, **variables):
    """The message of a command that must fail, and not by a signal. Its lines are joined."""
    done = attempt(*words, **variables)
    assert done.returncode > 0, done
    return " ".join(done.stderr.split())


def configure(source, folder, *options):
    return ["cmake", "-S", source, "-B", folder, "-G", "Ninja", *options]


def consumer_in(folder):
    shutil.copytree(Path(__file__).parent / "consumer", folder)
    shutil.copy(ROOT / "samples/csl_train/main.cpp", folder / "train.cpp")
    return folder


def expect_a_cat(*command, libraries):
    """Without a GPU it runs on the CPU and says so. With the reference executor as its GPU, it must not."""
    labels = (CACHE / "classifier/labels.txt").read_text().splitlines()
    on_cpu = attempt(*command, *MODEL_AND_PHOTO, CUDA_VISIBLE_DEVICES="", DNNCUDA_REQUIRE_GPU="0")
    assert "dnncuda: the Net runs on the CPU: there is no usable GPU" in on_cpu.stderr
    assert "cat" in labels[int(on_cpu.stdout)] or "tabby" in labels[int(on_cpu.stdout)]

    gpu_side = libraries / "libdnncuda_gpu.so"
    assert "not found" not in run("ldd", "-r", gpu_side)
    kept = gpu_side.rename(libraries / "kept")
    shutil.copy(BUILD / "reference/libdnncuda_gpu.so", gpu_side)
    try:
        on_reference = attempt(*command, *MODEL_AND_PHOTO, DNNCUDA_REQUIRE_GPU="1")
    finally:
        kept.replace(gpu_side)
    assert (on_reference.stdout, on_reference.stderr) == (on_cpu.stdout, "")
