description: Command-line tools for data files
module: {name: data-tools/1}
checks:
  commands: [jq --version, zstd --version]
dependencies:
  - jq
  - zstd
