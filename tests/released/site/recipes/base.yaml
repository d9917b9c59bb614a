dependencies: [beta]
checks:
  imports: [flame]
