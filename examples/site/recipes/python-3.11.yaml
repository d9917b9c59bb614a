description: Python 3.11 with requests
python: "3.11"
dependencies: [requests]
checks:
  imports: [requests]
module: {name: "python/{python}", family: python}
