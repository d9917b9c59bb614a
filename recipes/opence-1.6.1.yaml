description: Open-CE 1.6.1
opence: "1.6.1"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
