format: 1
description: A recipe that sets every key
end_of_life: Its successor is ready.
extends: base
opence: "1.2.2"
sources: [osu, mit]
arch: [x86_64, ppc64le]
python: [3.8, 3.7]
cuda: [10.2, none]
frameworks: {pytorch: 1.7.1, tensorflow: 2.4.2}
channels: [defaults, main, "http://channels.invalid/extra"]
exclude_newer: 2021-09-01
dependencies:
  - main::alpha >=1
  - {spec: gamma, when: {arch: x86_64, python: 3.8, cuda: 10.2}}
  - {spec: absent, when: {arch: ppc64le}}
pip:
  - trainer==3.0
activation:
  libaio: true
  oneapi: {components: [compiler, mkl], optional: true, root: /srv/intel/oneapi}
  env: {GREETING: hello, DATA: "${HOME}/data"}
checks:
  imports: [trainer]
  commands: [train]
  waive: [{check: imports, path: flame, reason: It needs a GPU.}]
  timeout: 90
