channels: [main]
dependencies: [scripted]
