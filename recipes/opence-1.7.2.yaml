description: Open-CE 1.7.2
opence: "1.7.2"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
