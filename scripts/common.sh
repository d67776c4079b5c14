# shellcheck shell=bash
# What the run commands share. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_root=${COMPART_BUILD_DIR:-$root/build}

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }
candidate_of() { LC_ALL=C apt-cache policy "$1" 2>/dev/null | sed -n 's/^ *Candidate: \([0-9]\)/\1/p'; }
is_available() { [[ -n $(candidate_of "$1") ]]; }

# is_met CHOICE: a package, a command with () after it, or a header in angle brackets.
is_met() {
  case $1 in
    *'()') command -v "${1%'()'}" >/dev/null ;;
    '<'*) "${CXX:-c++}" -E -xc++ - <<<"#if !__has_include($1)"$'\n#error\n#endif' &>/dev/null ;;
    *) is_installed "$1" ;;
  esac
}

# first TEST CHOICES: prints the first of CHOICE|CHOICE... that passes.
first() {
  local choice choices
  IFS='|' read -ra choices <<<"$2"
  for choice in "${choices[@]}"; do "$1" "$choice" && echo "$choice" && return; done
  return 1
}

apt_as_root() {
  # Two of these scripts may run at once, and apt does not wait for itself.
  local prefix=(flock --close "$root/scripts/common.sh")
  ((EUID == 0)) || prefix+=(sudo)
  "${prefix[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@" >/dev/null
}

# need CHOICE|CHOICE...: for each argument with no choice that is met, installs the first package that this system has.
# Without apt it names them.
need() {
  local wanted missing=() packages=()
  for wanted; do first is_met "$wanted" >/dev/null || missing+=("$wanted"); done
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "This needs what Debian packages as: ${missing[*]%%|*}" >&2
    return
  fi
  if apt_as_root update; then
    for wanted in "${missing[@]}"; do packages+=("$(first is_available "$wanted" || echo "${wanted%%|*}")"); done
    echo "Installing ${packages[*]}" >&2
    apt_as_root install -y --no-install-recommends "${packages[@]}" && return
  fi
  echo "Could not install them. Install these, or your system's equivalents: ${missing[*]%%|*}" >&2
  return 1
}

# need_clang [PACKAGE...]: installs the oldest clang that compart supports and this system has, and sets llvm to its
# version. That takes the place of N in each package.
need_clang() {
  local choices
  choices=$(seq --separator '|' --format 'clang-%g' 16 30)
  need "$choices"
  llvm=$(first is_met "${choices//|/()|}()") || { echo "This needs clang 16 or later, as clang-16." >&2; return 1; }
  llvm=${llvm//[^0-9]/}
  need "${@//N/$llvm}"
}

for_tour=('g++|c++()' 'cmake|cmake()' 'ninja-build|ninja()' 'libboost-dev|<boost/preprocessor/cat.hpp>'
  'libfmt-dev|<fmt/format.h>' 'libunwind-dev|<libunwind-common.h>' 'zlib1g-dev|<zlib.h>' 'libzstd-dev|<zstd.h>')
# shellcheck disable=SC2034 # for the scripts that source this
to_build=("${for_tour[@]}" libminizip-dev libpng-dev libexpat1-dev libssl-dev libcli11-dev libsodium-dev
  nlohmann-json3-dev 'pkg-config|pkgconf' python3-dev pybind11-dev libffi-dev libseccomp-dev libzydis-dev libstb-dev
  'libjpeg62-turbo-dev|libjpeg-turbo8-dev' libwebp-dev liblzma-dev libbrotli-dev libsqlite3-dev
  'libclang-16-dev|libclang-dev' libdw-dev)
# shellcheck disable=SC2034
catch2='libcatch2-dev|catch2' python_tests='libpython3.11-testsuite|libpython3.12-testsuite|libpython3.13-testsuite'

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

# from_conda FOLDER [OPTION...] PACKAGE...: installs them there, unless that has been done.
from_conda() {
  [[ ! -d $1/conda-meta ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "${*:2} comes from conda-forge, and that needs micromamba on the PATH." >&2
    return 1
  fi
  micromamba create --quiet --yes --prefix "$1" --channel conda-forge "${@:2}" >&2 || { rm -rf "$1"; return 1; }
}

# zlib 1.2.11 has the real flaws that the examples and tests need. Debian no longer has it.
old_zlib=$build_root/zlib-1.2.11/lib
fetch_old_zlib() { from_conda "${old_zlib%/lib}" libzlib=1.2.11 --no-deps; }
