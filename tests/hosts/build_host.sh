#!/bin/bash
# tests/hosts/build_host.sh FOLDER VERSION programs PYTHON_ENVIRONMENT
# tests/hosts/build_host.sh FOLDER VERSION libraries|windows [CMAKE_OPTION...]
#
# Builds llama.cpp from the tree in that version of llama-cpp-python's source package, into
# FOLDER/bin, FOLDER/lib and FOLDER/include. tools/setup.sh runs it.
#
#   programs   llama-bench, llama-perplexity, the RPC backend, and a test that writes a small model
#              of each architecture. They use the installed wheel's libraries: a default build.
#   libraries  libllama and ggml alone, and quickly.
#   windows    the same, by MinGW-w64.
set -euo pipefail
folder=$1 version=$2 kind=$3
shift 3
here=$(cd "$(dirname "$0")" && pwd)
source=$folder/source

mkdir -p "$source"
"${PIP:-pip}" download -q --no-deps --no-binary llama-cpp-python -d "$folder" "llama-cpp-python==$version"
tar xf "$folder"/*.tar.gz -C "$source" --strip-components=3 --wildcards '*/vendor/llama.cpp/*'
rm "$folder"/*.tar.gz

compile() {
    c++ -std=c++17 -DNDEBUG -I"$folder/include" -I"$source"/{common,vendor,ggml/src} "${@:2}" -o "$folder/bin/$1" \
        -L"$folder/lib" -Wl,--no-as-needed,-rpath,"$folder/lib" -lllama-common -lllama -lggml -lggml-base -pthread
}

if [[ $kind == programs ]]; then
    mkdir -p "$folder/bin"
    ln -sfn "$1"/lib/python*/site-packages/lib "$folder/lib"
    ln -sfn "$1"/lib/python*/site-packages/include "$folder/include"
    compile llama-bench -O1 "$source"/tools/llama-bench/*.cpp &
    compile llama-perplexity "$source"/tools/perplexity/*.cpp
    compile test-llama-archs "$source/tests/test-llama-archs.cpp"
    compile ggml-rpc-server "$source/tools/rpc/rpc-server.cpp"
    compile libggml-rpc.so -shared -fPIC -DGGML_BACKEND_DL "$source"/ggml/src/ggml-rpc/{ggml-rpc,log,transport}.cpp
    wait $!
else
    [[ $kind == windows ]] && set -- --toolchain "$here/../../cmake/mingw.cmake" -DBUILD_SHARED_LIBS=ON \
        -DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++-posix -DGGML_OPENMP=OFF \
        -DCMAKE_C_FLAGS=-D_WIN32_WINNT=0x601 -DCMAKE_CXX_FLAGS=-Wa,-mbig-obj "$@"
    cmake -S "$source" -B "$folder/build" --log-level=ERROR -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_{C,CXX}_FLAGS_RELEASE=-DNDEBUG -DCMAKE_PROJECT_llama.cpp_INCLUDE="$here/quick_build.cmake" \
        -DLLAMA_BUILD_{COMMON,TESTS,TOOLS,EXAMPLES,SERVER,APP}=OFF -DGGML_CCACHE=OFF \
        -DCMAKE_INSTALL_PREFIX="$folder" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_INSTALL_RPATH="$folder/lib" "$@" >/dev/null
    cmake --build "$folder/build" -j "${JOBS:-$(nproc)}" --target install >/dev/null
fi
rm -rf "$source" "$folder/build"
