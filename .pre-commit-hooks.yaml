- id: nesalc-fmt
  name: nesalc fmt
  description: Format NeSAL programs.
  entry: nesalc fmt
  language: python
  files: (?i)\.nesal$

- id: nesalc-lint
  name: nesalc lint
  description: Compile NeSAL programs against their networks.
  entry: nesalc lint
  language: python
  files: (?i)\.nesal$

- id: nesalc-check
  name: nesalc check
  description: Decide the properties in NeSAL programs.
  entry: nesalc check --allow-libraries
  language: python
  files: (?i)\.nesal$
  require_serial: true  # It uses every core by itself.
