description: Open-CE 1.9.3
opence: "1.9.3"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
