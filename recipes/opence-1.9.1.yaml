description: Open-CE 1.9.1
opence: "1.9.1"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
