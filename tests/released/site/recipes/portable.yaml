channels: [main]
dependencies: [alpha]
pip: [trainer]
