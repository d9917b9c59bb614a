description: Open-CE 1.4.1
opence: "1.4.1"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
