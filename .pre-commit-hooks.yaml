- id: wavefence
  name: wavefence
  description: Check AMD GPU assembly and MIR for missing waits, broken clauses and pipeline hazards
  entry: wavefence check
  language: python
  files: \.(s|S|asm|amdgcn|mir)$
  require_serial: true
