/** What to do if Python `version` is not installed, and uv cannot download it. */
export function formatPythonInstallRemedy(version: string): string {
  return [
    `Install Python ${version} so that python${version} is on PATH. Your default Python can stay as it is.`,
    `  Fedora, Red Hat: sudo dnf install python${version}`,
    `  Debian, Ubuntu:  sudo apt install python${version}, if your release has that package`,
    `  macOS:           brew install python@${version}`,
    `  Any system:      conda create --prefix ~/python${version} --channel conda-forge python=${version}`,
    `                   export PATH="$PATH:$HOME/python${version}/bin"`,
    "Or set UV_PYTHON_INSTALL_MIRROR to a reachable mirror of python-build-standalone's releases.",
  ].join("\n");
}
