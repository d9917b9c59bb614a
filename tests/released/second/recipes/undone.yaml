channels: [main]
dependencies: [core]
module: {name: undone/1}
