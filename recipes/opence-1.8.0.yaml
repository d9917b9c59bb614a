description: Open-CE 1.8.0
opence: "1.8.0"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
