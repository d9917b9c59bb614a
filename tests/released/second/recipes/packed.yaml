channels: [main]
dependencies: [core]
module: {name: packed/1}
