# shellcheck shell=bash
# What the run commands share. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_root=${COMPART_BUILD_DIR:-$root/build}

# need PACKAGE...: installs the Debian packages that are missing. Elsewhere it names them.
need() {
  local package missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    echo "This needs what Debian packages as: $*" >&2
    return
  fi
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  # Two of these scripts may run at once, and apt does not wait for itself.
  as_root=(flock --close "$root/scripts/common.sh")
  ((EUID == 0)) || as_root+=(sudo)
  echo "Installing ${missing[*]}" >&2
  if ! { "${as_root[@]}" apt-get -qq update &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get -qq install -y --no-install-recommends "${missing[@]}" >/dev/null; }; then
    echo "Could not install them. Install these, or your system's equivalents: ${missing[*]}" >&2
    return 1
  fi
}

# shellcheck disable=SC2034 # for the scripts that source this
to_build=(g++ cmake ninja-build libboost-dev libfmt-dev libunwind-dev zlib1g-dev libzstd-dev
  libminizip-dev libpng-dev libexpat1-dev libssl-dev libcli11-dev libsodium-dev nlohmann-json3-dev
  pkg-config python3-dev pybind11-dev libffi-dev libseccomp-dev libzydis-dev libstb-dev
  libjpeg62-turbo-dev libwebp-dev liblzma-dev libbrotli-dev libsqlite3-dev libclang-16-dev libdw-dev)

# configure NAME [CMAKE_OPTION...]: sets up $build_root/NAME.
configure() {
  cmake -S "$root" -B "$build_root/$1" -G Ninja --log-level=WARNING --no-warn-unused-cli \
    -DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_CXX_FLAGS_RELWITHDEBINFO='-O2 -g1' "${@:2}" >/dev/null
}

# build_targets NAME TARGET...
build_targets() { cmake --build "$build_root/$1" --parallel "$(nproc)" --target "${@:2}" >&2; }

# build NAME [CMAKE_OPTION...]
build() {
  configure "$@"
  build_targets "$1" all
}

# unpack PACKAGE...: puts the files of Debian packages under $unpacked, and installs nothing.
unpacked=$build_root/debian
# shellcheck disable=SC2034 # for the scripts that source this
with_images=(povray-doc povray-examples)
unpack() {
  local package
  mkdir -p "$unpacked"
  for package; do
    [[ -d $unpacked/usr/share/doc/$package ]] ||
      (cd "$unpacked" && apt-get -qq download "$package" 2>/dev/null && dpkg-deb --extract "$package"_*.deb .) || return
  done
}

has_protection_keys() { grep -qw ospke /proc/cpuinfo; }

# try_sealed NAME: fails, and prints why, unless that build's sealed back end works on this machine.
try_sealed() { COMPART_BACKEND=sealed "$build_root/$1/bin/compart" run -- true 2>&1; }

# zlib 1.2.11 has the real flaws that the examples and tests need. Debian no longer has it.
old_zlib=$build_root/zlib-1.2.11/lib
fetch_old_zlib() {
  [[ ! -e $old_zlib/libz.so.1.2.11 ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "zlib 1.2.11 comes from conda-forge, and that needs micromamba on the PATH." >&2
    return 1
  fi
  micromamba create --quiet --yes --no-deps --prefix "${old_zlib%/lib}" --channel conda-forge libzlib=1.2.11 >&2
}
