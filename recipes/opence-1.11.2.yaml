description: Open-CE 1.11.2
opence: "1.11.2"
activation:
  oneapi: {components: [compiler, mkl, tbb], optional: true}
