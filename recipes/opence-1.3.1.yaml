description: Open-CE 1.3.1
opence: "1.3.1"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
