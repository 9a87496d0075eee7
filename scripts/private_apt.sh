# Sourced. Fetches Debian packages without root, and without a trace in the system's own state.

# Reads the package lists into the current folder, and sets `apt` to the options that lead there.
# Its arguments are further options.
open_private_apt() {
  mkdir -p lists/partial
  apt=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o Dir::State::status=/dev/null
    -o Debug::NoLocking=1 -o Acquire::Retries=1 -o Acquire::http::Timeout=20
    -o APT::Sandbox::User="$(id -un)" "$@")
  apt-get "${apt[@]}" -qq update
}

# Unpacks the named packages into the current folder.
unpack_packages() {
  apt-get "${apt[@]}" -qq download "$@"
  for package in *.deb; do dpkg -x "$package" .; done
  rm -rf -- *.deb *.bin lists
}
