description: Open-CE 1.0.0
opence: "1.0.0"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
