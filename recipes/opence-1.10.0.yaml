description: Open-CE 1.10.0
opence: "1.10.0"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
