"""A wheel's object files serve only the sources and the CUDA version that they were made for."""

import ctypes
from dataclasses import replace

from nbcuda.cuda import native, objects
from nbcuda.engine.runtime import recipes
from nbcuda.toolchain import find_nvcc, host

FUNCTION = 'extern "C" [[gnu::visibility("default")]] int origin() { return %d; }'


def test_a_prebuilt_object_is_linked_only_for_its_own_version(tmp_path, monkeypatch):
    def toolkit(version):
        (folder := tmp_path / str(version)).mkdir()
        (folder / "cuda.h").write_text(f"#define CUDA_VERSION {version}\n")
        return replace(find_nvcc(), include_folders=(folder,))

    def origin(nvcc):
        return ctypes.CDLL(str(native.build_library(nvcc, source, "origin.so"))).origin()

    monkeypatch.setattr(recipes, "PREBUILT", tmp_path)
    (source := tmp_path / "source.cpp").write_text(FUNCTION % 1)
    (other := tmp_path / "other.cpp").write_text(FUNCTION % 2)
    same, older = toolkit(13050), toolkit(12080)
    prebuilt = tmp_path / objects.name_for(source, same.include_folders)
    host.output([host.gxx(), "-c", "-fPIC", other, "-o", prebuilt])
    assert (origin(same), origin(older)) == (2, 1)
    assert objects.name_for(other, same.include_folders) != prebuilt.name
