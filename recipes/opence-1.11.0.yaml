description: Open-CE 1.11.0
opence: "1.11.0"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
