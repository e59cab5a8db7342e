#!/usr/bin/env bash
# CPython's regression tests, for an interpreter in $VENV that does not include them.
#
# Debian testing packages them for every supported version. They are pure Python, so the package is
# only unpacked, into site-packages, which the local backend mounts in a sandbox.
set -euo pipefail

python=${VENV:-.venv}/bin/python
version=$("$python" -c "import sysconfig; print(sysconfig.get_python_version())")
target=$("$python" -c "import sysconfig; print(sysconfig.get_path('purelib'))")/cpython-tests
if [[ -d $target/test ]] || "$python" -c "import test.test_json" 2>/dev/null; then exit 0; fi

apt_directory=$(mktemp -d)
trap 'rm -r "$apt_directory"' EXIT
mkdir -p "$target" "$apt_directory/sources" "$apt_directory/lists/partial"
cd "$apt_directory"
# The machine's own Debian mirror, with package lists that are separate from the machine's.
sed -n '1,/^$/{s/^Suites:.*/Suites: testing/;p}' /etc/apt/sources.list.d/debian.sources \
  >sources/testing.sources
options=(-qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$PWD/sources"
  -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o APT::Sandbox::User=root)
apt-get "${options[@]}" update
# The second package holds test.support.
apt-get "${options[@]}" download "libpython$version-testsuite" "libpython$version-stdlib"
for package in *.deb; do dpkg-deb --extract "$package" root; done
mv "root/usr/lib/python$version/test" "$target/"
