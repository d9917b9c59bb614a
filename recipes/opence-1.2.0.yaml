description: Open-CE 1.2.0
opence: "1.2.0"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
