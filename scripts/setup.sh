#!/bin/sh
# Install what is missing of R, BMS and Python, then bmsbridge with its test tools into .venv.
# Set PYTHON to choose the interpreter.
set -eu
cd "$(dirname "$0")/.."

CRAN=https://cloud.r-project.org
INSTALL_FROM_CRAN="Rscript -e 'install.packages(c(\"BMS\", \"MASS\", \"boot\"), repos = \"$CRAN\")'"

has() { command -v "$1" >/dev/null 2>&1; }

stop() {
    printf '%s\n    %s\n' "$1" "$2" >&2
    exit 1
}

apt_install() {
    missing=
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    sudo=
    if [ "$(id -u)" != 0 ]; then
        has sudo || stop "Run this as root, then try again:" "apt-get update && apt-get install$missing"
        sudo=sudo
    fi
    echo "Installing with apt-get:$missing"
    # One unreachable third-party source should not stop the install.
    $sudo apt-get update -q || true
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends $missing
}

find_python() {
    for candidate in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$candidate" -c 'import os, sys; print(os.path.realpath(sys.executable))'
            return
        fi
    done
    stop "bmsbridge needs Python 3.11 or later. Install one and set PYTHON to it, or use conda:" \
        "conda env create -f environment.yml"
}

if has apt-get && ! has python3; then apt_install python3; fi
python=$(find_python)

if has apt-get; then
    packages=
    case $python in /usr/bin/*) packages="ca-certificates ${python##*/}-venv ${python##*/}-dev" ;; esac
    # Debian's R packages serve only Debian's R. rpy2 is compiled with r-base-dev.
    if ! has R || [ "$(R RHOME)" = /usr/lib/R ]; then
        packages="$packages r-base-dev r-cran-bms r-cran-boot r-cran-mass"
    fi
    apt_install $packages
fi

if ! has Rscript; then
    if has brew; then
        stop "bmsbridge needs R. Run this, then try again:" "brew install r && $INSTALL_FROM_CRAN"
    fi
    stop "bmsbridge needs R. Install it from $CRAN, or get everything from conda:" \
        "conda env create -f environment.yml"
fi
Rscript -e 'for (package in c("BMS", "MASS", "boot")) loadNamespace(package)' >/dev/null 2>&1 ||
    stop "R lacks BMS, MASS or boot. Run this, then try again:" "$INSTALL_FROM_CRAN"

[ -x .venv/bin/pip ] || "$python" -m venv .venv
echo "Installing bmsbridge and its Python dependencies into .venv"
.venv/bin/python -m pip install --quiet --editable '.[dev]'
