description: conda packages, a wheel and an sdist
channels: [main]
python: "3.11"
dependencies: [alpha, beta]
pip: [trainer, built]
activation:
  env: {GREETING: hello}
checks:
  imports: [trainer, built]
  commands: [train]
