description: Open-CE 1.5.0
opence: "1.5.0"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
