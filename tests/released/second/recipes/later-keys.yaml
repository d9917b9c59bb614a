description: A recipe that sets each key which the first release lacked
opence: "1.2.2"
python: "3.8"
channels: [defaults, main]
exclude_newer: {date: 2021-09-01, except: [core]}
uses: [mpi, cuda]
dependencies:
  - bundle[extras=[more]]
pip:
  - built
build:
  built:
    env: {WITH_MPI: "1"}
    requires: [helper]
    config_settings: {mode: [fast, small]}
    isolation: false
module: {name: "open-ce/1.2-py{python}-{cuda}", default: true, family: python}
image:
  files: {../channels.yaml: /etc/channels.yaml}
  run: ["true"]
  labels: {owner: hpc-team}
audit:
  waive: [{id: PYSEC-2022-175, reason: no Spark here}]
