"""The plug-in for llama.cpp."""

import ctypes
import os
from functools import cache
from pathlib import Path

from ._errors import UnsupportedError
from ._library import packaged_file


def plugin_path() -> Path:
    """The path of the plug-in, for $LD_PRELOAD or $GGML_BACKEND_PATH."""
    return packaged_file("lib/libggml-cpumoe.so")


@cache
def attach_to_llama_cpp() -> None:
    """Makes llama-cpp-python run on cpumoe every model that it loads from now on.

    Raises `UnsupportedError` if the plug-in refuses this host, which then runs on without it.
    """
    import llama_cpp

    llama_cpp.llama_backend_init()
    # The wheel has several copies of each ggml library. Through libllama, we reach those in use.
    load = ctypes.CDLL(llama_cpp.llama_cpp._lib._name).ggml_backend_load
    load.restype = ctypes.c_void_p
    if not load(os.fsencode(plugin_path())):
        raise UnsupportedError(
            f"the plug-in refused llama-cpp-python {llama_cpp.__version__}; it says why on stderr"
        )
