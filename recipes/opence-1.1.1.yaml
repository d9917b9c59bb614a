description: Open-CE 1.1.1
opence: "1.1.1"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
