channels: [main]
dependencies: [core]
module: {name: closed/1}
