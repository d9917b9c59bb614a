channels: [main]
dependencies: [core]
module: {name: next/1}
