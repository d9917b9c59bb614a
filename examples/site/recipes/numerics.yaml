description: NumPy on OpenBLAS
python: "3.12"
module: {name: numerics/2, family: python}
checks:
  imports: [numpy]
dependencies:
  - numpy >=2,<3
