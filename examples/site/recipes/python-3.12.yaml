description: Python 3.12 with requests
python: "3.12"
dependencies: [requests]
checks:
  imports: [requests]
module: {name: "python/{python}", family: python, default: true}
