channels: [main]
dependencies: [core]
module: {name: retired/1}
