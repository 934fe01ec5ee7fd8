"""The packages and the C++ extensions. The metadata is in pyproject.toml."""

import os
from pathlib import Path

from pybind11.setup_helpers import ParallelCompile, Pybind11Extension
from setuptools import Extension, find_packages, setup

PACKAGE_ROOTS = ("training", "native_client/ctcdecode", "native_client/python")
DECODER_SOURCES = Path("native_client/ctcdecode/src")
KERNEL_SOURCES = Path("training/coqui_stt_training/nn/backends/packed/kernels/src")


def files(folder: Path, *patterns: str) -> list[str]:
    return sorted(path.as_posix() for pattern in patterns for path in folder.glob(pattern))


package_folders = {
    name: f"{root}/{name.replace('.', '/')}"
    for root in PACKAGE_ROOTS
    for name in find_packages(root)
}
thread_flags = ["-pthread"] if os.name == "posix" else []

ParallelCompile("MAX_JOBS").install()
setup(
    packages=list(package_folders),
    package_dir={name: folder for name, folder in package_folders.items() if "." not in name},
    package_data={"": ["py.typed", "*.pyi", "**/*.html", "**/*.css", "**/*.js"]},
    ext_modules=[
        Pybind11Extension(
            "coqui_stt_ctcdecoder._native",
            files(DECODER_SOURCES, "*.cpp"),
            depends=[*files(DECODER_SOURCES, "*.h"), "VERSION"],
            define_macros=[("DECODER_VERSION", Path("VERSION").read_text("ascii").strip())],
            cxx_std=17,
            extra_compile_args=thread_flags,
            extra_link_args=thread_flags,
        ),
        # A plain shared library that finds TensorFlow's C API when loaded, so that one build
        # serves every TensorFlow release.
        Extension(
            "coqui_stt_training.nn.backends.packed.kernels._operations",
            files(KERNEL_SOURCES, "*.cpp"),
            depends=files(KERNEL_SOURCES, "*.h", "*.inc"),
            extra_compile_args=[
                *("-std=c++17", "-O3", "-g0", "-fvisibility=hidden", "-ffp-contract=fast"),
                *thread_flags,
            ],
            extra_link_args=thread_flags,
            libraries=["dl"],
            language="c++",
        ),
    ],
)
