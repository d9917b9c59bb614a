description: Words that were changed after the install
channels: [main]
python: "3.11"
dependencies: [core, shipper]
pip: [trainer]
activation:
  env: {GREETING: hello}
checks:
  imports: [trainer]
module: {name: science/1, default: true, family: python}
