format: 1
channels:
  main: {url: http://channels.invalid/main}
  osu: {url: "http://channels.invalid/osu/{release}"}
  mit: {url: http://channels.invalid/mit, platforms: [linux-ppc64le]}
  defaults: {url: http://channels.invalid/defaults}
  conda-forge: {url: http://channels.invalid/conda-forge}
  wmlce: {url: http://channels.invalid/wmlce}
  nvidia: {url: http://channels.invalid/nvidia}
  pytorch: {url: http://channels.invalid/pytorch}
pypi:
  index: http://channels.invalid/pypi/simple
